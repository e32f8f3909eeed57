weft_add_tests(backends Threads::Threads)

weft_add_tests(windows)

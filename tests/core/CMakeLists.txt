weft_add_tests(core)

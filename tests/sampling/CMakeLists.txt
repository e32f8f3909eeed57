weft_add_tests(sampling)

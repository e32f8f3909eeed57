weft_add_tests(ops xtensor)

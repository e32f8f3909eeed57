weft_add_tests(api weft::io xtensor)

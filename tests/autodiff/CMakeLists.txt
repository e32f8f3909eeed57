weft_add_tests(autodiff)

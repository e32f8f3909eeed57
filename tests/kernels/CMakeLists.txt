weft_add_tests(kernels)

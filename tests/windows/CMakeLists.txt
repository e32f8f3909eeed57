weft_add_tests(windows)
weft_sees(weft_test_windows core ops backends)

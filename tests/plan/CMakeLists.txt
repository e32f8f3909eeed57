weft_add_tests(plan)
weft_sees(weft_test_plan core backends)

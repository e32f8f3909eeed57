weft_add_tests(inspection nlohmann_json::nlohmann_json)

# The hidden case evaluates a NaN with no scope.
function(weft_find_nan_test value expected)
  set(name "inspection:WEFT_FIND_NAN=${value} gives '${expected}'")
  add_test(NAME ${name} COMMAND weft_test_inspection "a program with a NaN")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT WEFT_FIND_NAN=${value} PASS_REGULAR_EXPRESSION ${expected})
endfunction()
weft_find_nan_test(1 "log: made a NaN")
weft_find_nan_test(0 "All tests passed")
weft_find_nan_test(maybe "WEFT_FIND_NAN: expected")

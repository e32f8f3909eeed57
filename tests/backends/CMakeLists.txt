weft_add_tests(backends Threads::Threads)
weft_sees(weft_test_backends core backends)

# The environment is read once, so each setting needs a process of its own.
function(weft_setting_test setting expected)
  add_test(NAME "backends:${setting}" COMMAND weft_test_backends "a bad index inside a parallel kernel*")
  set_tests_properties("backends:${setting}" PROPERTIES ENVIRONMENT ${setting} PASS_REGULAR_EXPRESSION "${expected}")
endfunction()
weft_setting_test(WEFT_LOG=debug "weft debug. launch program")
weft_setting_test(WEFT_LOG=ir "after snapshot:.*gather.*after simplify:.*after fuse:.*for i0 < 1000000:.*launch program")
weft_setting_test(WEFT_VERIFY=maybe "WEFT_VERIFY: expected 1, on, 0 or off")
weft_setting_test(WEFT_BACKEND=tpu "WEFT_BACKEND: expected reference")
weft_setting_test(WEFT_NUM_THREADS=0 "WEFT_NUM_THREADS: expected a whole")
weft_setting_test(WEFT_ISA=mmx "WEFT_ISA: expected one that")

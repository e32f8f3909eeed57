weft_add_tests(jit Threads::Threads)
weft_sees(weft_test_jit core backends)
target_include_directories(weft_test_jit PRIVATE ${PROJECT_SOURCE_DIR}/examples)
if(NOT weft_is_x86_64)
  return()
endif()

# The environment is read once, so each setting needs a process of its own.
function(weft_jit_test setting tag)
  add_test(NAME "jit:${setting}" COMMAND weft_test_jit "[${tag}]")
  set_tests_properties("jit:${setting}" PROPERTIES ENVIRONMENT ${setting} PASS_REGULAR_EXPRESSION "${ARGN}"
                                                   SKIP_REGULAR_EXPRESSION "this CPU has no compiler")
endfunction()
weft_jit_test(WEFT_JIT=off off "All tests passed")
weft_jit_test(WEFT_JIT=perf perf "All tests passed")
weft_jit_test(WEFT_JIT=fast off "WEFT_JIT: expected on, off, all or perf, got fast")
weft_jit_test(WEFT_LOG=code logged "after rewrites:.*as a nest.*in vectors:.*gather.*after allocation.*compiled program 20001,.*All tests passed")

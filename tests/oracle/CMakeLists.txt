# Reads rows and calls their ops; the benchmark shares it.
add_library(weft_cases STATIC runner/cases.cpp runner/model_ops.cpp)
set_source_files_properties(runner/model_ops.cpp PROPERTIES COMPILE_OPTIONS -O0)
weft_target(weft_cases)
target_include_directories(weft_cases PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_cases PUBLIC weft::weft weft::io)

# Checks a case on the current backend; the GPU suite shares it.
add_library(weft_oracle STATIC runner/check.cpp)
weft_target(weft_oracle)
target_link_libraries(weft_oracle PUBLIC weft_cases weft_test_support)

weft_add_tests(oracle weft_oracle)

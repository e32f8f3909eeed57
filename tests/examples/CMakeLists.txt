if(NOT TARGET weft-align)
  return()
endif()
find_package(nlohmann_json REQUIRED)
weft_add_tests(examples weft::io nlohmann_json::nlohmann_json)
add_dependencies(weft_test_examples weft-align weft-compare weft-demo known_warp custom_op draw_modes gradient_check
                 lazy_graphs composite_sampler)
target_compile_definitions(weft_test_examples PRIVATE WEFT_EXAMPLE_PROGRAMS="$<TARGET_FILE_DIR:weft-align>"
                                                      WEFT_EXAMPLE_IMAGES="${weft_SOURCE_DIR}/examples/images")

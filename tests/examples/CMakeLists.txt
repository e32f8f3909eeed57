if(NOT TARGET weft-align)
  return()
endif()
weft_add_tests(examples weft::io nlohmann_json::nlohmann_json)
add_dependencies(weft_test_examples weft-align weft-compare weft-demo known_warp custom_op draw_modes gradient_check
                 lazy_graphs fused_kernel fit_equation composite_sampler classify_photo train_unet train_gpt stabilise
                 gaussian_process calibrate_camera)
target_compile_definitions(weft_test_examples PRIVATE WEFT_EXAMPLE_PROGRAMS="$<TARGET_FILE_DIR:weft-align>"
                                                      WEFT_EXAMPLE_IMAGES="${weft_SOURCE_DIR}/examples/images")
target_include_directories(weft_test_examples PRIVATE ${PROJECT_SOURCE_DIR}/examples/models)

add_executable(weft_compare_logits published/compare_logits.cpp)
weft_target(weft_compare_logits)
target_link_libraries(weft_compare_logits PRIVATE weft::weft weft::io)
function(weft_published_test model script program)
  set(name "examples:the published ${model} gives PyTorch's logits")
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/published/${script} $<TARGET_FILE:${program}>
                                $<TARGET_FILE:weft_compare_logits> ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT WEFT_VERIFY=on)
endfunction()
weft_published_test(ResNet-18 resnet18.sh classify_photo)
weft_published_test(SmolLM2 smollm.sh continue_tokens)

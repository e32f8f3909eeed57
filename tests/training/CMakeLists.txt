weft_add_tests(training weft::io)
target_include_directories(weft_test_training PRIVATE ${PROJECT_SOURCE_DIR}/examples/models)

if(TARGET train_stn)
  add_test(NAME "training: train_stn learns, and ends with the same weights if it is killed and resumed"
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/train_stn.sh $<TARGET_FILE:train_stn>)
  set_tests_properties("training: train_stn learns, and ends with the same weights if it is killed and resumed"
                       PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT WEFT_VERIFY=on)
endif()

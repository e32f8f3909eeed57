# Programs and files of past releases. A release's folder is never edited, so it gets a user's flags and no lint.
file(GLOB_RECURSE sources 0.1/*.cpp)
add_executable(weft_test_compatibility ${sources})
target_include_directories(weft_test_compatibility PRIVATE 0.1)
target_compile_definitions(weft_test_compatibility PRIVATE WEFT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/0.1")
target_compile_options(weft_test_compatibility PRIVATE -O0)
target_link_libraries(weft_test_compatibility PRIVATE weft::weft weft::io xtensor Catch2::Catch2)
catch_discover_tests(weft_test_compatibility TEST_PREFIX compatibility:0.1: PROPERTIES ENVIRONMENT WEFT_VERIFY=on)

add_test(NAME "compatibility:0.1 is unchanged" COMMAND sha256sum --check --quiet ../0.1.sha256
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/0.1)
add_test(NAME "compatibility:find_package(weft 0.1) accepts this version"
         COMMAND ${CMAKE_COMMAND} -DVERSION_FILE=${PROJECT_BINARY_DIR}/weft-config-version.cmake -DWANTED=0.1
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake)

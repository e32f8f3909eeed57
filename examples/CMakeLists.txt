find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(weft_example_support STATIC support/montage.cpp support/progress.cpp)
weft_target(weft_example_support)
target_include_directories(weft_example_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(weft_example_support PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_example_support PUBLIC weft::weft weft::io)
# No time is spent in these files, and CLI11 and nlohmann_json are slow to optimise.
set_source_files_properties(align/main.cpp compare/main.cpp compare/report.cpp train_stn.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)

function(weft_example name)
  add_executable(${name} ${ARGN})
  weft_target(${name})
  target_link_libraries(${name} PRIVATE weft_example_support CLI11::CLI11)
endfunction()

add_library(weft_registration STATIC align/align.cpp align/descent.cpp align/matrix.cpp align/preview.cpp
                                     align/pyramid.cpp align/scan.cpp align/search.cpp align/transform.cpp
                                     align/transform_file.cpp)
weft_target(weft_registration)
target_link_libraries(weft_registration PUBLIC weft_example_support)

weft_example(weft-align align/main.cpp)
weft_example(weft-demo demo.cpp)
weft_example(known_warp known_warp.cpp)
foreach(program weft-align weft-demo known_warp)
  target_link_libraries(${program} PRIVATE weft_registration)
endforeach()
target_compile_definitions(weft-demo PRIVATE WEFT_EXAMPLE_IMAGES="${CMAKE_CURRENT_SOURCE_DIR}/images")

weft_example(weft-compare compare/main.cpp compare/report.cpp compare/workload.cpp)
target_link_libraries(weft-compare PRIVATE nlohmann_json::nlohmann_json)
install(TARGETS weft-align weft-compare)

weft_example(custom_op custom_op.cpp)
weft_example(draw_modes draw_modes.cpp)
weft_example(gradient_check gradient_check.cpp)

weft_example(train_stn train_stn.cpp)

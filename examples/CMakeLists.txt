if(NOT TARGET weft::io)
  return()
endif()
find_package(CLI11 REQUIRED)

add_library(weft_example_support STATIC support/montage.cpp support/progress.cpp)
weft_target(weft_example_support)
target_include_directories(weft_example_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_example_support PUBLIC weft::weft weft::io)
# The examples spend their time in the library, and optimising CLI11 takes most of a minute for each.
target_compile_options(weft_example_support PUBLIC -O0)

function(weft_example name)
  add_executable(${name} ${ARGN})
  weft_target(${name})
  target_link_libraries(${name} PRIVATE weft_example_support CLI11::CLI11)
endfunction()

weft_example(train_stn train_stn.cpp)

include(Catch)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(weft_test_support STATIC ${support_sources})
weft_target(weft_test_support)
target_include_directories(weft_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(weft_test_support PUBLIC WEFT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(weft_test_support PUBLIC weft::weft Catch2::Catch2)
# Tests spend their time in the library; optimising them only slows the build.
target_compile_options(weft_test_support PUBLIC -O0)

# A program, since a precompiled header fits only targets that are compiled alike.
add_executable(weft_test_headers ${PROJECT_BINARY_DIR}/empty.cpp)
weft_target(weft_test_headers)
target_link_libraries(weft_test_headers PRIVATE weft_test_support)
target_precompile_headers(weft_test_headers PRIVATE support/tensors.hpp)

# The program weft_test_NAME, from the current folder's sources, with a CTest test for each of its cases.
function(weft_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(weft_test_${name} ${sources})
  weft_target(weft_test_${name})
  target_link_libraries(weft_test_${name} PRIVATE weft_test_support ${ARGN})
  target_precompile_headers(weft_test_${name} REUSE_FROM weft_test_headers)
  catch_discover_tests(weft_test_${name} TEST_PREFIX ${name}:)
endfunction()

# Optional, as they are for users.
find_path(WEFT_DLPACK_HEADERS dlpack/dlpack.h)
if(WEFT_DLPACK_HEADERS)
  add_library(weft_dlpack_headers INTERFACE)
  target_include_directories(weft_dlpack_headers SYSTEM INTERFACE ${WEFT_DLPACK_HEADERS})
endif()
find_path(WEFT_OPENCV_HEADERS opencv2/core.hpp PATH_SUFFIXES opencv4)
find_library(WEFT_OPENCV opencv_core)
if(WEFT_OPENCV_HEADERS AND WEFT_OPENCV)
  add_library(weft_opencv INTERFACE)
  target_include_directories(weft_opencv SYSTEM INTERFACE ${WEFT_OPENCV_HEADERS})
  target_link_libraries(weft_opencv INTERFACE ${WEFT_OPENCV})
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

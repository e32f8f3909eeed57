find_package(Catch2 REQUIRED)
include(Catch)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(weft_test_support STATIC ${support_sources})
weft_target(weft_test_support)
target_include_directories(weft_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(weft_test_support PUBLIC WEFT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(weft_test_support PUBLIC weft::weft Catch2::Catch2)
# Tests spend their time in the library; optimising them only slows the build.
target_compile_options(weft_test_support PUBLIC -O0)

# The program weft_test_NAME, from the current folder's sources, with a CTest test for each of its cases.
function(weft_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(weft_test_${name} ${sources})
  weft_target(weft_test_${name})
  target_link_libraries(weft_test_${name} PRIVATE weft_test_support ${ARGN})
  catch_discover_tests(weft_test_${name} TEST_PREFIX ${name}:)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

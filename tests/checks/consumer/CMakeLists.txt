# A user's project, getting weft in each of the three ways. ./run check adds train.cpp from the README.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(WAY STREQUAL "find_package")
  find_package(weft 0.1 REQUIRED)
elseif(WAY STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG ${WEFT_TAG})
  FetchContent_MakeAvailable(weft)
else()
  add_subdirectory(${WEFT_SOURCE} ${WEFT_BINARY})
endif()

add_executable(train train.cpp)
target_link_libraries(train weft::weft weft::io)
add_executable(files files.cpp)
target_link_libraries(files weft::io)

if(CMAKE_BUILD_TYPE OR NOT CMAKE_CXX_FLAGS STREQUAL "$ENV{CXXFLAGS}" OR DEFINED BUILD_TESTING)
  message(FATAL_ERROR "weft changed this project's settings")
elseif(TARGET weft_test_support OR TARGET weft_bench OR TARGET weft-demo)
  message(FATAL_ERROR "weft added its tests or examples")
endif()

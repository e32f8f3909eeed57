weft_add_tests(gpu weft_oracle)
weft_sees(weft_test_gpu core backends)
target_include_directories(weft_test_gpu PRIVATE ${PROJECT_SOURCE_DIR})
get_target_property(runtimes weft_gpu COMPILE_DEFINITIONS)

add_test(NAME "gpu:without drivers" COMMAND weft_test_gpu "[no-drivers]")
set_tests_properties("gpu:without drivers" PROPERTIES ENVIRONMENT
                     "OCL_ICD_VENDORS=${CMAKE_CURRENT_SOURCE_DIR};CUDA_VISIBLE_DEVICES=-1;WEFT_BACKEND=cpu")

if(WEFT_HAS_CUDA IN_LIST runtimes)
  target_compile_definitions(weft_test_gpu PRIVATE WEFT_HAS_CUDA)

  # A program that is linked to a library of this name finds that one when weft asks for the driver.
  add_library(weft_stand_in_driver SHARED stand_in/driver.cpp)
  weft_target(weft_stand_in_driver)
  set_target_properties(weft_stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY stand_in)
  target_include_directories(weft_stand_in_driver PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(weft_stand_in_driver SYSTEM PUBLIC ${WEFT_CUDA_HEADERS})

  find_library(WEFT_NVRTC nvrtc HINTS ${WEFT_CUDA_HEADERS}/.. PATH_SUFFIXES lib64 lib)
  if(WEFT_NVRTC AND EXISTS ${WEFT_CUDA_HEADERS}/cublas_v2.h)
    file(STRINGS ${WEFT_CUDA_HEADERS}/cuda.h version REGEX "^#define CUDA_VERSION ")
    string(REGEX REPLACE ".* ([0-9]+)[0-9][0-9][0-9]$" "\\1" major "${version}")
    add_library(weft_stand_in_cublas SHARED stand_in/cublas.cpp)
    weft_target(weft_stand_in_cublas)
    set_target_properties(weft_stand_in_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION ${major}
                                                          LIBRARY_OUTPUT_DIRECTORY stand_in)
    target_link_libraries(weft_stand_in_cublas PUBLIC weft_stand_in_driver)
    target_link_options(weft_stand_in_cublas INTERFACE LINKER:--no-as-needed)

    add_executable(weft_test_cuda_calls stand_in/cuda_calls.cpp)
    weft_target(weft_test_cuda_calls)
    weft_sees(weft_test_cuda_calls core backends)
    target_link_libraries(weft_test_cuda_calls PRIVATE weft_test_support weft_stand_in_cublas)
    cmake_path(GET WEFT_NVRTC PARENT_PATH toolkit_libraries)
    add_test(NAME "gpu:the CUDA runtime's calls to a stand-in driver" COMMAND weft_test_cuda_calls)
    set_tests_properties("gpu:the CUDA runtime's calls to a stand-in driver" PROPERTIES ENVIRONMENT_MODIFICATION
                         LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/stand_in:${toolkit_libraries}
                         ENVIRONMENT WEFT_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels)
  endif()
endif()

if(TARGET train_stn AND TARGET weft-compare)
  foreach(program weft-compare weft-demo train_stn)
    add_test(NAME "gpu:${program} on opencl" COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/program.sh $<TARGET_FILE:${program}>)
    set_tests_properties("gpu:${program} on opencl" PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT WEFT_VERIFY=on)
  endforeach()
endif()

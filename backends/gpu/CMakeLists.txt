option(WEFT_OPENCL "Build the opencl backend if its headers are found" ON)
option(WEFT_CUDA "Build the cuda backend if its headers are found" ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp native/*.cpp products/*.cpp programs/*.cpp)
weft_objects(weft_gpu SEES core ops backends SOURCES ${sources} runtime/absent.cpp runtime/dialect.cpp
             runtime/library.cpp)
# The drivers are opened at run time, so only their headers are needed here.
target_link_libraries(weft PRIVATE ${CMAKE_DL_LIBS})

find_path(WEFT_OPENCL_HEADERS CL/cl.h)
if(WEFT_OPENCL AND WEFT_OPENCL_HEADERS)
  target_sources(weft_gpu PRIVATE runtime/opencl.cpp)
  target_include_directories(weft_gpu SYSTEM PRIVATE ${WEFT_OPENCL_HEADERS})
  target_compile_definitions(weft_gpu PRIVATE WEFT_HAS_OPENCL)
endif()

find_path(WEFT_CUDA_HEADERS nvrtc.h HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
          PATH_SUFFIXES include)
if(WEFT_CUDA AND EXISTS ${WEFT_CUDA_HEADERS}/cuda.h)
  target_sources(weft_gpu PRIVATE runtime/cublas.cpp runtime/cuda.cpp runtime/nvrtc.cpp)
  target_include_directories(weft_gpu SYSTEM PRIVATE ${WEFT_CUDA_HEADERS})
  target_compile_definitions(weft_gpu PRIVATE WEFT_HAS_CUDA)
endif()

# Each kernels/NAME.cl becomes a string literal in kernels/NAME.inc.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  file(READ ${kernel} text)
  file(CONFIGURE OUTPUT kernels/${name}.inc CONTENT "R\"weft(@text@)weft\"\n" @ONLY)
endforeach()
target_include_directories(weft_gpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

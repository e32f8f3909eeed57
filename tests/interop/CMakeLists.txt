if(NOT TARGET weft_dlpack_headers)
  return()
endif()
weft_add_tests(interop weft_dlpack_headers)

add_library(weft_python_bridge MODULE python/bridge.cpp)
weft_target(weft_python_bridge)
target_link_libraries(weft_python_bridge PRIVATE weft::weft weft_dlpack_headers)
# The system's, for which its packages install NumPy.
find_program(WEFT_PYTHON python3 HINTS /usr/bin)
if(WEFT_PYTHON AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME "interop:DLPack to and from NumPy"
           COMMAND ${WEFT_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/python/check.py $<TARGET_FILE:weft_python_bridge>)
  set_tests_properties("interop:DLPack to and from NumPy" PROPERTIES SKIP_RETURN_CODE 77)
endif()

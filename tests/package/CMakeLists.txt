if(CMAKE_CROSSCOMPILING)
  return()
endif()

function(weft_package_test name case)
  add_test(NAME "package:${name}" COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/cases.sh ${case} ${PROJECT_BINARY_DIR})
  get_target_property(type weft TYPE)
  string(REPLACE ";" ":" prefixes "${CMAKE_PREFIX_PATH}")
  set(environment CMAKE=${CMAKE_COMMAND} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} "CXXFLAGS=${CMAKE_CXX_FLAGS}"
                  CMAKE_GENERATOR=${CMAKE_GENERATOR} CMAKE_PREFIX_PATH=${prefixes} CMAKE_INCLUDE_PATH=${WEFT_XBYAK_INCLUDE_DIR}
                  LIBDIR=${CMAKE_INSTALL_LIBDIR} LIBRARY_TYPE=${type})
  # An installation writes its manifest into the build folder.
  set_tests_properties("package:${name}" PROPERTIES ENVIRONMENT "${environment}" RESOURCE_LOCK installing)
endfunction()

weft_package_test("one message lists every missing package" missing_packages)
weft_package_test("the library is configured without the libraries of weft::io" source_without_io)
weft_package_test("find_package needs the libraries of weft::io only for a project that does" installed)
weft_package_test("pkg-config gives the flags for a program" pkg_config)
weft_package_test("a C++17 compiler stops at the #error" old_standard)

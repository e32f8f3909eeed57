# Installing, the files that find_package(weft) and pkg-config read, and CPack.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
get_target_property(weft_library_type weft TYPE)

function(weft_install target export)
  # Sources stay compatible from one release to the next, but binaries do not.
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  install(TARGETS ${target} EXPORT ${export} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

# What a static library was built on is in Requires, so that pkg-config works without --static.
function(weft_pkg_config module description libraries requires requires_if_static)
  if(weft_library_type STREQUAL "STATIC_LIBRARY")
    string(STRIP "${requires} ${requires_if_static}" requires)
  endif()
  file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/weft.pc.in ${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

weft_install(weft weft-targets)
if(TARGET weft_mpi)
  weft_install(weft_mpi weft-targets)
endif()
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_folder})
weft_pkg_config(weft "${PROJECT_DESCRIPTION}" "-lweft -pthread -ldl" "" "tbb spdlog")

set(weft_has_io 0)
if(TARGET weft_io)
  set(weft_has_io 1)
  weft_install(weft_io weft-io-targets)
  install(EXPORT weft-io-targets NAMESPACE weft:: DESTINATION ${package_folder})
  weft_pkg_config(weft-io "Reading and writing weft's tensors" -lweft_io weft "libjpeg libpng zlib libzip libexif")
endif()

install(DIRECTORY core/include/ ops/include/ autodiff/include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
configure_file(cmake/weft-config.cmake.in weft-config.cmake @ONLY)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The weft project")
  set(CPACK_PACKAGE_DESCRIPTION "A C++20 tensor library with reverse-mode autodiff, its headers and its tools.")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  if(weft_library_type STREQUAL "STATIC_LIBRARY")
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libtbb-dev, libspdlog-dev")
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pkg-config, libpng-dev, libjpeg-dev, zlib1g-dev, libzip-dev, libexif-dev")
  endif()
  include(CPack)
endif()

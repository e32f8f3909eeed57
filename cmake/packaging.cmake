# Installing, the package that find_package(weft) reads, and CPack.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
set_target_properties(weft weft_io PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS weft weft_io EXPORT weft-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY core/include/ ops/include/ autodiff/include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_folder})

get_target_property(weft_library_type weft TYPE)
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
    string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS pkg-config libtbb-dev libspdlog-dev
           libpng-dev libjpeg-dev zlib1g-dev libzip-dev libexif-dev)
  endif()
  include(CPack)
endif()

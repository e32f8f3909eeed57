# Looks for every package before it complains, so that one message lists all that are missing.
# Sets weft_builds_io, weft_builds_examples and weft_builds_tests.

find_package(Threads REQUIRED)
foreach(package TBB spdlog nlohmann_json xsimd xtensor Eigen3 PkgConfig JPEG PNG ZLIB CLI11 Catch2)
  find_package(${package} QUIET)
endforeach()
if(PkgConfig_FOUND)
  # Debian's CMake package for libzip fails unless libzip's command-line tools are installed too.
  pkg_check_modules(weft_zip QUIET IMPORTED_TARGET libzip)
  pkg_check_modules(weft_exif QUIET IMPORTED_TARGET libexif)
endif()

# weft_part(NAME TITLE [FOUND_VARIABLE APT_PACKAGE CONDA_PACKAGE]...) turns weft_builds_NAME off if a package is missing.
macro(weft_part name title)
  set(rows ${ARGN})
  set(lacks "")
  while(weft_builds_${name} AND rows)
    list(POP_FRONT rows found apt conda)
    if(NOT ${found})
      list(APPEND lacks ${apt})
      list(APPEND missing_apt ${apt})
      list(APPEND missing_conda ${conda})
    endif()
  endwhile()
  if(lacks)
    set(weft_builds_${name} OFF)
    list(JOIN lacks ", " lacks)
    string(APPEND missing_text "  for ${title}: ${lacks}\n")
  endif()
endmacro()

set(missing_text "")
set(missing_apt "")
set(missing_conda "")
set(weft_builds_library ON)
set(weft_builds_io ${WEFT_IO})
set(weft_builds_examples ${WEFT_BUILD_EXAMPLES})
set(weft_builds_tests OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(weft_builds_tests ${BUILD_TESTING})
endif()

if(NOT WEFT_IO AND (weft_builds_examples OR weft_builds_tests))
  message(NOTICE "WEFT_IO is off, so the tools, the examples and the tests are left out.")
  set(weft_builds_examples OFF)
  set(weft_builds_tests OFF)
endif()

set(emitter "")
if(weft_is_x86_64)
  find_path(WEFT_XBYAK_INCLUDE_DIR xbyak/xbyak.h)
  set(emitter WEFT_XBYAK_INCLUDE_DIR libxbyak-dev xbyak)
endif()
weft_part(library "the library"
          xtensor_FOUND libxtensor-dev xtensor
          xsimd_FOUND libxsimd-dev xsimd
          Eigen3_FOUND libeigen3-dev eigen
          TBB_FOUND libtbb-dev tbb-devel
          spdlog_FOUND libspdlog-dev spdlog
          nlohmann_json_FOUND nlohmann-json3-dev nlohmann_json
          ${emitter})
weft_part(io "weft::io, which the tools and the tests need too"
          PkgConfig_FOUND pkg-config pkg-config
          JPEG_FOUND libjpeg-dev libjpeg-turbo
          PNG_FOUND libpng-dev libpng
          ZLIB_FOUND zlib1g-dev zlib
          weft_zip_FOUND libzip-dev libzip
          weft_exif_FOUND libexif-dev libexif)
weft_part(examples "the tools and the examples" CLI11_FOUND libcli11-dev cli11)
weft_part(tests "the tests" Catch2_FOUND catch2 catch2 CLI11_FOUND libcli11-dev cli11)
if(NOT weft_builds_io)
  set(weft_builds_examples OFF)
  set(weft_builds_tests OFF)
endif()

if(missing_text)
  foreach(packages missing_apt missing_conda)
    list(REMOVE_DUPLICATES ${packages})
    list(JOIN ${packages} " " ${packages})
  endforeach()
  string(CONCAT missing_text "weft is missing these packages:\n${missing_text}Install them with one of these commands:\n"
                "  sudo apt-get install ${missing_apt}\n  conda install -c conda-forge ${missing_conda}\n")
  if(WEFT_REQUIRE_ALL OR NOT weft_builds_library)
    message(FATAL_ERROR "${missing_text}")
  endif()
  message(NOTICE "${missing_text}Until then, those parts are left out.")
endif()

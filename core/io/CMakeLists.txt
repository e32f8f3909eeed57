find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
# Debian's CMake package for libzip fails unless libzip's command-line tools are installed too.
pkg_check_modules(weft_zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(weft_exif REQUIRED IMPORTED_TARGET libexif)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_io ${sources})
add_library(weft::io ALIAS weft_io)
set_target_properties(weft_io PROPERTIES EXPORT_NAME io)
weft_target(weft_io)
weft_unite(weft_io)
weft_sees(weft_io core)
target_link_libraries(weft_io PUBLIC weft::weft PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::weft_zip
                                                        PkgConfig::weft_exif
                                                        $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

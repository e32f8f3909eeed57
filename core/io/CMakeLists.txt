file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_io ${sources})
add_library(weft::io ALIAS weft_io)
set_target_properties(weft_io PROPERTIES EXPORT_NAME io)
weft_target(weft_io)
weft_unite(weft_io)
weft_sees(weft_io core)
target_precompile_headers(weft_io REUSE_FROM weft_precompiled)
target_link_libraries(weft_io PUBLIC weft::weft PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::weft_zip
                                                        PkgConfig::weft_exif
                                                        $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

file(GLOB sources CONFIGURE_DEPENDS *.cpp graph/*.cpp memory/*.cpp profile/*.cpp)
weft_objects(weft_core SEES core SOURCES ${sources} LINKS nlohmann_json::nlohmann_json)
target_link_libraries(weft PRIVATE spdlog::spdlog Threads::Threads)
weft_public_headers()

file(GLOB sources CONFIGURE_DEPENDS *.cpp graph/*.cpp memory/*.cpp)
weft_objects(weft_core SEES core SOURCES ${sources})
target_link_libraries(weft PRIVATE spdlog::spdlog Threads::Threads)
weft_public_headers()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
weft_objects(weft_core SEES core SOURCES ${sources} LINKS spdlog::spdlog)
target_link_libraries(weft PRIVATE spdlog::spdlog Threads::Threads)
weft_public_headers()

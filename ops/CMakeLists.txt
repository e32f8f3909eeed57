file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
weft_objects(weft_ops SEES core ops SOURCES ${sources})
weft_public_headers()

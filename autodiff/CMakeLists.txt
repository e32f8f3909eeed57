file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
weft_objects(weft_autodiff SEES core ops autodiff SOURCES ${sources})
weft_public_headers()

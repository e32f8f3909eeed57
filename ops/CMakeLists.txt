file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/linalg/dense/[a-z_]+\\.cpp$")  # See backends/CMakeLists.txt.
weft_objects(weft_ops SEES core ops SOURCES ${sources})
weft_public_headers()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/autodiff/mpi/[^/]*$")
weft_objects(weft_autodiff SEES core ops autodiff SOURCES ${sources})
weft_public_headers()

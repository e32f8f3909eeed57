file(GLOB sources CONFIGURE_DEPENDS *.cpp plan/*.cpp reference/*.cpp)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
file(GLOB_RECURSE isa_sources CONFIGURE_DEPENDS cpu/*.isa.cpp)
list(FILTER cpu_sources EXCLUDE REGEX "\\.isa\\.cpp$")
weft_objects(weft_backends SEES core ops backends SOURCES ${sources} ${cpu_sources}
             LINKS xtensor TBB::tbb PkgConfig::weft_openblas)
target_link_libraries(weft PRIVATE TBB::tbb PkgConfig::weft_openblas)

# Compiles the *.isa.cpp files once more. Renaming xsimd's namespace, and optimising in every build type, keep
# their inline functions out of the linker's merging: see cpu/isa.hpp.
function(weft_isa isa)
  weft_objects(weft_${isa} SEES core ops backends SOURCES ${isa_sources} LINKS xsimd)
  target_compile_definitions(weft_${isa} PRIVATE WEFT_ISA=${isa} xsimd=xsimd_weft_${isa})
  target_compile_options(weft_${isa} PRIVATE -O3 -fno-trapping-math ${ARGN})
endfunction()

weft_isa(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  weft_isa(avx2 -mavx2 -mfma)
  weft_isa(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512cd -mprefer-vector-width=512)
  # g++ 12 warns about the deliberately undefined vectors inside its own AVX-512 intrinsics.
  target_compile_options(weft_avx512 PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
endif()

add_subdirectory(gpu)

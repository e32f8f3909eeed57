file(GLOB_RECURSE sources CONFIGURE_DEPENDS plan/*.cpp reference/*.cpp cpu/*.cpp)
file(GLOB_RECURSE isa_sources CONFIGURE_DEPENDS cpu/*.isa.cpp)
list(FILTER sources EXCLUDE REGEX "\\.(isa|x86)\\.cpp$")
weft_objects(weft_backends SEES core ops backends SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/evaluate.cpp ${sources}
             LINKS xtensor TBB::tbb)
target_link_libraries(weft PRIVATE TBB::tbb)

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

  # Optional, since builds that were set up for 0.1 do not have it.
  find_path(WEFT_XBYAK_INCLUDE_DIR xbyak/xbyak.h)
  if(WEFT_XBYAK_INCLUDE_DIR)
    weft_objects(weft_emitter SEES core ops backends SOURCES cpu/jit/emission.x86.cpp)
    target_include_directories(weft_emitter SYSTEM PRIVATE ${WEFT_XBYAK_INCLUDE_DIR})
    # A program may use another version of Xbyak, as oneDNN does.
    target_compile_definitions(weft_emitter PRIVATE Xbyak=Xbyak_weft)
    target_compile_definitions(weft_backends PRIVATE WEFT_HAS_EMITTER)
  else()
    message(WARNING "Xbyak was not found, so composed kernels will be interpreted, two to four times more slowly")
  endif()
endif()

add_subdirectory(gpu)

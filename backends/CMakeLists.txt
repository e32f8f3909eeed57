file(GLOB_RECURSE sources CONFIGURE_DEPENDS plan/*.cpp)
weft_objects(weft_plan SEES core ops backends SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/evaluate.cpp ${sources})

file(GLOB sources CONFIGURE_DEPENDS reference/*.cpp)
weft_objects(weft_reference SEES core ops backends SOURCES ${sources} LINKS xtensor)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpu/*.cpp)
file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS cpu/native/*.cpp)
file(GLOB_RECURSE isa_sources CONFIGURE_DEPENDS cpu/*.isa.cpp)
file(GLOB dense_sources CONFIGURE_DEPENDS cpu/dense/*.cpp)
list(REMOVE_ITEM sources ${native_sources} ${isa_sources} ${dense_sources})
list(REMOVE_ITEM native_sources ${isa_sources})
list(FILTER sources EXCLUDE REGEX "\\.x86\\.cpp$")
weft_objects(weft_cpu SEES core ops backends SOURCES ${sources} LINKS TBB::tbb)
weft_objects(weft_native SEES core ops backends SOURCES ${native_sources})
target_link_libraries(weft PRIVATE TBB::tbb)

if(WEFT_LINALG)
  file(GLOB sources CONFIGURE_DEPENDS ../ops/linalg/dense/*.cpp)
  weft_objects(weft_linalg SEES core ops SOURCES ${sources})
  weft_objects(weft_dense SEES core ops backends SOURCES ${dense_sources} LINKS Eigen3::Eigen PRECOMPILE <cstdint>)
  # Each file takes a gigabyte to compile.
  set_target_properties(weft_dense PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(weft_dense PRIVATE Eigen=Eigen_weft EIGEN_DONT_PARALLELIZE EIGEN_NO_DEPRECATED_WARNING)
  target_compile_options(weft_dense PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

# Compiles the *.isa.cpp files once more. Renaming xsimd's namespace, and optimising in every build type, keep
# their inline functions out of the linker's merging: see cpu/simd/isa.hpp.
function(weft_isa isa)
  weft_objects(weft_${isa} SEES core ops backends SOURCES ${isa_sources} LINKS xsimd
               PRECOMPILE cpu/simd/xsimd.hpp <weft/tensor.hpp> <variant>)
  # The size of a unit changes what is inlined.
  set_target_properties(weft_${isa} PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(weft_${isa} PRIVATE WEFT_ISA=${isa} xsimd=xsimd_weft_${isa})
  target_compile_options(weft_${isa} PRIVATE -O3 -fno-trapping-math ${ARGN})
endfunction()

weft_isa(baseline)
if(weft_is_x86_64)
  weft_isa(avx2 -mavx2 -mfma)
  # A compiler uses bf16 only where the code asks for it, and that code runs only on CPUs that have it.
  weft_isa(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512cd -mavx512bf16
           -mprefer-vector-width=512)
  # g++ 12 warns about the deliberately undefined vectors inside its own AVX-512 intrinsics.
  target_compile_options(weft_avx512 PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")

  weft_objects(weft_emitter SEES core ops backends SOURCES cpu/emit/emission.x86.cpp)
  target_include_directories(weft_emitter SYSTEM PRIVATE ${WEFT_XBYAK_INCLUDE_DIR})
  # A program may use another version of Xbyak, as oneDNN does.
  target_compile_definitions(weft_emitter PRIVATE Xbyak=Xbyak_weft)
endif()

add_subdirectory(gpu)

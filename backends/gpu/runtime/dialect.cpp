#include "backends/gpu/runtime/dialect.hpp"

#include <string_view>

#include "backends/gpu/runtime/runtime.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

struct Spelling {
  std::string_view word, opencl, cuda;
};

constexpr Spelling spellings[] = {
    {"LONG", "long", "long long"},
    {"KERNEL", "__kernel void", "extern \"C\" __global__ void __launch_bounds__(GROUP_SIZE)"},
    {"GROUP_KERNEL", "__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void", "KERNEL"},
    {"FUNCTION", "static inline __attribute__((always_inline))", "static __device__ __forceinline__"},
    {"GLOBAL", "__global", ""},
    {"SHARED", "__local", "__shared__"},
    {"RESTRICT", "restrict", "__restrict__"},
    {"THREAD_ID", "get_global_id(0)", "((u64)blockIdx.x * blockDim.x + threadIdx.x)"},
    {"GROUP_ID", "get_group_id(0)", "blockIdx.x"},
    {"LOCAL_ID", "get_local_id(0)", "threadIdx.x"},
    {"BARRIER()", "barrier(CLK_LOCAL_MEM_FENCE)", "__syncthreads()"},
    {"SATURATED_I32(x)", "convert_int_sat(x)", "saturated_i32(x)"},
    {"MUL_HI(a, b)", "mul_hi(a, b)", "__umulhi(a, b)"},
    {"F32_OF_BITS(x)", "as_float(x)", "__uint_as_float(x)"},
    {"F64_OF_BITS(x)", "as_double(x)", "__longlong_as_double((i64)(x))"},
    {"COMPARE_AND_SWAP(p, old, next)", "atomic_cmpxchg(p, old, next)", "atomicCAS(p, old, next)"},
    {"ATOMIC_MAX(p, x)", "atomic_max(p, x)", "atomicMax(p, x)"},
    {"ATOMIC_ADD_i32(p, x)", "atomic_add(p, x)", "atomicAdd(p, x)"},
    {"ATOMIC_ADD_i64(p, x)", "atom_add(p, x)", "atomicAdd((u64*)(p), (u64)(x))"},
    {"ATOMIC_ADD_f32(p, x)", "add_by_swapping_float(p, x)", "atomicAdd(p, x)"},
    {"ATOMIC_ADD_f64(p, x)", "add_by_swapping_double(p, x)", "atomicAdd(p, x)"},
};

// OpenCL 1.2 has no floating atomics. Bits are compared, since NaN never equals itself. NVRTC is kept from
// contracting by an option.
constexpr std::string_view opencl_extras = R"(#pragma OPENCL FP_CONTRACT OFF
#define ADD_BY_SWAPPING(real, bits, swap)                                    \
  FUNCTION void add_by_swapping_##real(GLOBAL real* address, real value) {   \
    volatile GLOBAL bits* word = (volatile GLOBAL bits*)address;             \
    bits seen = *word, old;                                                  \
    do {                                                                     \
      old = seen;                                                            \
      seen = swap(word, old, as_##bits(as_##real(old) + value));             \
    } while (seen != old);                                                   \
  }
ADD_BY_SWAPPING(float, uint, atomic_cmpxchg)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#ifdef cl_khr_fp64
ADD_BY_SWAPPING(double, ulong, atom_cmpxchg)
#endif
#endif
)";

constexpr std::string_view cuda_extras = R"(typedef double f64;
FUNCTION int saturated_i32(float x) { return __float2int_rz(x); }
FUNCTION int saturated_i32(double x) { return __double2int_rz(x); }
)";

}  // namespace

std::string prelude(Dialect dialect) {
  const bool is_opencl = dialect == Dialect::opencl;
  std::string text = fmt::format("#define GROUP_SIZE {}\n", group_size);
  for (const auto& [word, opencl, cuda] : spellings) {
    text += fmt::format("#define {} {}\n", word, is_opencl ? opencl : cuda);
  }
  return text.append(is_opencl ? opencl_extras : cuda_extras);
}

}  // namespace weft::gpu

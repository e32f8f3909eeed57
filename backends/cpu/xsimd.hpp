// xsimd, with IEEE's division and square root on every instruction set. Include this in its place.
#pragma once

#include <xsimd/xsimd.hpp>

#if defined(__aarch64__)
// For f32, xsimd refines NEON's estimates, as 32-bit Arm must. n / n is then not always 1, and sqrt(inf) is NaN.
namespace xsimd::kernel {

template <>
inline batch<float, neon64> div<neon64>(const batch<float, neon64>& a, const batch<float, neon64>& b,
                                        requires_arch<neon>) noexcept {
  return vdivq_f32(a, b);
}

template <>
inline batch<float, neon64> sqrt<neon64>(const batch<float, neon64>& x, requires_arch<neon>) noexcept {
  return vsqrtq_f32(x);
}

}  // namespace xsimd::kernel
#endif

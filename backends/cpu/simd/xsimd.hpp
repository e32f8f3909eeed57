// xsimd, with IEEE's division and square root on every instruction set. Include this in its place.
#pragma once

#if defined(__aarch64__)
// Under -mcpu, a later xsimd would choose an extension of NEON, which the specialisations below do not cover.
#define XSIMD_DEFAULT_ARCH neon64
#endif

#include <xsimd/xsimd.hpp>

#if defined(__aarch64__)
// For f32, xsimd refines NEON's estimates, as 32-bit Arm must. n / n is then not always 1, and sqrt(inf) is NaN.
namespace xsimd::kernel {

static_assert(std::is_same_v<default_arch, neon64>);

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

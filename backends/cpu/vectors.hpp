// What the *.isa.cpp files need beyond xsimd.
#pragma once

#include <type_traits>
#include <xsimd/xsimd.hpp>

namespace weft::cpu::WEFT_ISA {

/// 128 bits, whatever the instruction set's own width.
#if defined(__x86_64__)
template <class T>
using NarrowBatch = xsimd::batch<T, xsimd::sse2>;
#else
template <class T>
using NarrowBatch = xsimd::batch<T>;
#endif

/// Without SSE4.1, xsimd's floor casts doubles to integers, which is undefined for NaN and huge ones.
template <class T, class Arch>
xsimd::batch<T, Arch> round_down(xsimd::batch<T, Arch> x) {
#if defined(__x86_64__) && !defined(__SSE4_1__)
  if constexpr (std::is_same_v<T, double>) {
    const auto whole = xsimd::nearbyint(x);
    return xsimd::select(whole > x, whole - 1, whole);
  }
#endif
  return xsimd::floor(x);
}

/// a * b + c, in one instruction where there is one. xsimd 8 would take two for AVX-512.
template <class T>
xsimd::batch<T> multiply_add(xsimd::batch<T> a, xsimd::batch<T> b, xsimd::batch<T> c) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#else
  return xsimd::fma(a, b, c);
#endif
}

}  // namespace weft::cpu::WEFT_ISA

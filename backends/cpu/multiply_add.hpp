// A fused multiply-add for the *.isa.cpp files.
#pragma once

#include <type_traits>
#include <xsimd/xsimd.hpp>

namespace weft::cpu::WEFT_ISA {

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

// Moving floats between scattered memory and vectors. Neighbouring pixels come in 64-bit or 128-bit loads and are
// then transposed, which beats hardware gathers on Intel and by far on AMD.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/xsimd.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

using Floats = xsimd::batch<float>;
using FloatMask = Floats::batch_bool_type;
inline constexpr int lanes = Floats::size;

using Quad = float __attribute__((vector_size(16)));
using TwoPairs = double __attribute__((vector_size(16)));

/// Into the L2 cache. The address need not be readable.
inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

inline Quad load_quad(const void* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof quad);
  return quad;
}
inline double load_pair(const void* from) {
  double pair;
  std::memcpy(&pair, from, sizeof pair);
  return pair;
}
inline Quad load_two_pairs(const void* low, const void* high) {
  return reinterpret_cast<Quad>(TwoPairs{load_pair(low), load_pair(high)});
}
inline void store_two_pairs(Quad quad, float* low, float* high) {
  const double first = reinterpret_cast<TwoPairs>(quad)[0], second = reinterpret_cast<TwoPairs>(quad)[1];
  std::memcpy(high, &second, sizeof second);
  std::memcpy(low, &first, sizeof first);
}
inline Quad add_scaled(Quad sum, Quad quad, float factor) {
#if defined(__FMA__)
  return _mm_fmadd_ps(quad, _mm_set1_ps(factor), sum);
#else
  return sum + quad * factor;
#endif
}

/// In every group of four lanes, picks lanes A to D of a's group followed by b's.
template <int A, int B, int C, int D>
[[gnu::always_inline]] inline Floats pick(Floats a, Floats b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    constexpr int picks[] = {A, B, C, D};
    return Floats(
        __builtin_shufflevector(a.data, b.data, (Lane / 4 * 4 + picks[Lane % 4] % 4 + picks[Lane % 4] / 4 * lanes)...));
  }(std::make_integer_sequence<int, lanes>());
}

/// Transposes every 4 x 4 block.
[[gnu::always_inline]] inline void transpose_quads(Floats* rows) {
  const Floats low01 = pick<0, 4, 1, 5>(rows[0], rows[1]), high01 = pick<2, 6, 3, 7>(rows[0], rows[1]);
  const Floats low23 = pick<0, 4, 1, 5>(rows[2], rows[3]), high23 = pick<2, 6, 3, 7>(rows[2], rows[3]);
  rows[0] = pick<0, 1, 4, 5>(low01, low23);
  rows[1] = pick<2, 3, 6, 7>(low01, low23);
  rows[2] = pick<0, 1, 4, 5>(high01, high23);
  rows[3] = pick<2, 3, 6, 7>(high01, high23);
}

/// Hides where a pointer came from. Left to itself, the compiler keeps a vector's worth of offsets and addresses in
/// registers that it does not have, and the spills double the instructions.
template <class T>
[[gnu::always_inline]] inline T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// Likewise, has a vector computed here and not where it is used.
template <class Vector>
[[gnu::always_inline]] inline Vector pinned(Vector vector) {
#if defined(__AVX2__)
  if constexpr (sizeof vector == 64) {
    asm volatile("" : "+v"(vector));
  } else {
    asm volatile("" : "+x"(vector));
  }
#endif
  return vector;
}

/// Group g of four lanes holds the quad at offsets[4 * g].
template <class Element>
[[gnu::always_inline]] inline Floats load_quads(const Element* row, const std::uint32_t* offsets) {
  const auto quad = [&](int group) { return load_quad(row + offsets[4 * group]); };
#if defined(__AVX512F__)
  const __m512 low = _mm512_insertf32x4(_mm512_castps128_ps512(quad(0)), quad(1), 1);
  return pinned(_mm512_insertf32x4(_mm512_insertf32x4(low, quad(2), 2), quad(3), 3));
#elif defined(__AVX2__)
  return pinned(_mm256_set_m128(quad(1), quad(0)));
#else
  return Floats(quad(0));
#endif
}

/// For each row, group g of four lanes holds the pairs at offsets[4 * g] and offsets[4 * g + 1].
template <int Rows, class Element>
[[gnu::always_inline]] inline void load_pairs(const Element* const* rows, const std::uint32_t* offsets, Floats* pairs) {
#if defined(__AVX2__)
  __m256d halves[lanes / 8][Rows];
#pragma GCC unroll 2
  for (int half = 0; half < lanes / 8; ++half) {
#pragma GCC unroll 2
    for (int r = 0; r < Rows; ++r) {
      // A broadcast from memory needs only a load port, and a blend runs on any vector port.
      const auto pair = [&](int i) { return _mm256_set1_pd(load_pair(rows[r] + offsets[8 * half + i])); };
      const __m256d low = _mm256_blend_pd(pair(0), pair(1), 0b0010), high = _mm256_blend_pd(pair(4), pair(5), 0b1000);
      halves[half][r] = pinned(_mm256_blend_pd(low, high, 0b1100));
    }
  }
#endif
  for (int r = 0; r < Rows; ++r) {
#if defined(__AVX512F__)
    pairs[r] = _mm512_castpd_ps(_mm512_insertf64x4(_mm512_castpd256_pd512(halves[0][r]), halves[1][r], 1));
#elif defined(__AVX2__)
    pairs[r] = _mm256_castpd_ps(halves[0][r]);
#else
    pairs[r] = Floats(load_two_pairs(rows[r] + offsets[0], rows[r] + offsets[1]));
#endif
  }
}

/// pixels[r][k][lane] is the word of four bytes that lies k words after rows[r][offsets[lane]]. The rows share the
/// reading of offsets.
template <int Rows, int Count, class Element>
[[gnu::always_inline]] inline void load_neighbours(const Element* const* rows, const std::uint32_t* offsets,
                                                   Floats (&pixels)[Rows][Count]) {
  if constexpr (Count == 2) {
    Floats low[Rows], high[Rows];
    load_pairs<Rows>(rows, offsets, low);
    load_pairs<Rows>(rows, offsets + 2, high);
    for (int r = 0; r < Rows; ++r) {
      pixels[r][0] = pick<0, 2, 4, 6>(low[r], high[r]);
      pixels[r][1] = pick<1, 3, 5, 7>(low[r], high[r]);
    }
  } else {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
#pragma GCC unroll 2
      for (int r = 0; r < Rows; ++r) pixels[r][k] = load_quads(rows[r], offsets + k);
    }
#pragma GCC unroll 2
    for (int r = 0; r < Rows; ++r) transpose_quads(pixels[r]);
  }
}

template <class Pixel>
[[gnu::noinline]] Floats load_elements(const Pixel* row, const std::uint32_t* offsets) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    if constexpr (std::is_same_v<Pixel, float>) {
      return Floats(Floats::register_type{row[offsets[Lane]]...});
    } else {
      using Integers = std::int32_t __attribute__((vector_size(sizeof(Floats))));
      return Floats(__builtin_convertvector((Integers{row[offsets[Lane]]...}), Floats::register_type));
    }
  }(std::make_integer_sequence<int, lanes>());
}

}  // namespace weft::cpu::WEFT_ISA::sampling

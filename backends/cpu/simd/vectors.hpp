// What the *.isa.cpp files need beyond xsimd.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "backends/cpu/simd/xsimd.hpp"

namespace weft::cpu::WEFT_ISA {

/// 128 bits, whatever the instruction set's own width.
#if defined(__x86_64__)
template <class T>
using NarrowBatch = xsimd::batch<T, xsimd::sse2>;
#else
template <class T>
using NarrowBatch = xsimd::batch<T>;
#endif

inline constexpr int vector_bytes = sizeof(xsimd::batch<float>);

template <class T, int Bytes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef T Type __attribute__((vector_size(Bytes)));
};
/// The compiler's own vectors, which come in any width and of any type.
template <class T, int Bytes = vector_bytes>
using Lanes = typename VectorOf<T, Bytes>::Type;

template <int First, class Vector, int... Lane>
[[gnu::always_inline]] inline auto lanes_from(Vector values, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(values, values, (First + Lane)...);
}

/// Combines the two halves, until one lane is left.
template <class Vector, class Combine>
[[gnu::always_inline]] inline auto fold_lanes(Vector values, const Combine& combine) {
  constexpr int half = sizeof(values) / sizeof(values[0]) / 2;
  if constexpr (half == 1) {
    return combine(values[0], values[1]);
  } else {
    constexpr auto each = std::make_integer_sequence<int, half>();
    return fold_lanes(combine(lanes_from<0>(values, each), lanes_from<half>(values, each)), combine);
  }
}

/// As many elements as the vector has lanes, converted to their type.
template <class Vector, class T>
[[gnu::always_inline]] inline Vector load_widened(const T* from) {
  // GCC would convert a half at a time.
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<T, float>) return _mm256_cvtps_pd(_mm_loadu_ps(from));
#endif
  Lanes<T, sizeof(Vector) / sizeof(Vector{}[0]) * sizeof(T)> narrow;
  __builtin_memcpy(&narrow, from, sizeof narrow);
  return __builtin_convertvector(narrow, Vector);
}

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

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool has_fused_multiply_add = true;
#else
inline constexpr bool has_fused_multiply_add = false;
#endif

/// Into the second-level cache.
[[gnu::always_inline]] inline void prefetch_at(const void* base, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the buffer, where no pointer may be computed.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + bytes), 0, 2);
}
/// Asks for what a stream will want a box later. The CPU's own prefetcher stops at the end of each page.
[[gnu::always_inline]] inline void prefetch_ahead(const void* position) { prefetch_at(position, 4 << 10); }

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

/// Loads and stores the first lanes of a vector, and touches no memory beyond them. The other lanes load as 0.
template <class T>
class FirstLanes {
 public:
  using Batch = xsimd::batch<T>;
  static constexpr int lanes = Batch::size;

  /// Any count above the vector's size means all lanes, and any below 1 none.
  explicit FirstLanes(std::int64_t count) : count_(count < 0 ? 0 : count < lanes ? static_cast<int>(count) : lanes) {}

  [[gnu::always_inline]] Batch load(const T* from) const {
#if defined(__AVX512F__)
    if constexpr (is_single) return _mm512_maskz_loadu_ps(mask(), from);
    if constexpr (!is_single) return _mm512_maskz_loadu_pd(mask(), from);
#elif defined(__AVX2__)
    if (count_ == lanes) return Batch::load_unaligned(from);
    if constexpr (is_single) return _mm256_maskload_ps(from, mask());
    if constexpr (!is_single) return _mm256_maskload_pd(from, mask());
#else
    if (count_ == lanes) return Batch::load_unaligned(from);
    T values[lanes];
    for (int i = 0; i < lanes; ++i) values[i] = i < count_ ? from[i] : 0;
    return Batch::load_unaligned(values);
#endif
  }

  [[gnu::always_inline]] void store(T* to, Batch value) const {
#if defined(__AVX512F__)
    if constexpr (is_single) _mm512_mask_storeu_ps(to, mask(), value);
    if constexpr (!is_single) _mm512_mask_storeu_pd(to, mask(), value);
#else
    // AVX2 has a masked store, but AMD's CPUs take longer over it than over this.
    if (count_ == lanes) return value.store_unaligned(to);
    T values[lanes];
    value.store_unaligned(values);
#pragma GCC unroll 8
    for (int i = 0; i < lanes - 1; ++i) {
      if (i < count_) to[i] = values[i];
    }
#endif
  }

 private:
  static constexpr bool is_single = sizeof(T) == 4;
#if defined(__AVX512F__)
  unsigned mask() const { return (1U << count_) - 1; }
#elif defined(__AVX2__)
  __m256i mask() const {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(is_single ? count_ : 2 * count_),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
#endif

  int count_;
};

/// Seen as blocks of `Block` lanes, a's odd blocks change places with b's even ones.
template <int Block, class T, int... Lane>
[[gnu::always_inline]] inline void exchange_blocks(xsimd::batch<T>& a, xsimd::batch<T>& b,
                                                   std::integer_sequence<int, Lane...>) {
  constexpr int lanes = sizeof...(Lane);
  const typename xsimd::batch<T>::register_type x = a, y = b;
  a = __builtin_shufflevector(x, y, ((Lane & Block) == 0 ? Lane : lanes + Lane - Block)...);
  b = __builtin_shufflevector(x, y, ((Lane & Block) == 0 ? Lane + Block : lanes + Lane)...);
}
template <int Block, class T>
[[gnu::always_inline]] inline void exchange_blocks(xsimd::batch<T>& a, xsimd::batch<T>& b) {
  exchange_blocks<Block>(a, b, std::make_integer_sequence<int, xsimd::batch<T>::size>());
}

/// Loads as many vectors as each has lanes, from rows that are `stride` apart. Beyond `rows` and `columns` they are 0.
template <class T>
[[gnu::always_inline]] inline void load_square(const T* from, std::int64_t stride, std::int64_t rows,
                                               std::int64_t columns, xsimd::batch<T>* square) {
  const FirstLanes<T> part(columns);
#pragma GCC unroll 16
  for (int i = 0; i < FirstLanes<T>::lanes; ++i) {
    square[i] = i < rows ? part.load(from + i * stride) : xsimd::batch<T>(T{0});
  }
}

/// Transposes as many vectors as each has lanes.
template <class T, int Block = xsimd::batch<T>::size / 2>
[[gnu::always_inline]] inline void transpose_square(xsimd::batch<T>* rows) {
#pragma GCC unroll 16
  for (std::size_t i = 0; i < xsimd::batch<T>::size; ++i) {
    if ((i & Block) == 0) exchange_blocks<Block>(rows[i], rows[i + Block]);
  }
  if constexpr (Block > 1) transpose_square<T, Block / 2>(rows);
}

}  // namespace weft::cpu::WEFT_ISA

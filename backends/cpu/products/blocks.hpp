// The register block that products and convolutions share. Only for *.isa.cpp files.
#pragma once

#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {

using std::int64_t;
using xsimd::batch;

// A block's sums, one row of b and a value of a must fit in the registers, of which there are 32 or 16.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int block_vectors = 4;
#else
inline constexpr int block_vectors = 2;
#endif

template <class T>
inline constexpr int lanes_of = batch<T>::size;

/// Calls action.operator()<count>(), for a count from 1 to Most. A larger one counts as Most.
template <int Most, class Action>
[[gnu::always_inline]] inline void with_count(int64_t count, const Action& action) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, action);
  }
  action.template operator()<Most>();
}

/// Calls action.operator()<rows>(first row) for each block.
template <class Action>
[[gnu::always_inline]] inline void for_each_block_of_rows(int64_t rows, const Action& action) {
  int64_t row = 0;
  while (row < rows) {
    // A block of one or two rows has too few sums to keep the multipliers busy.
    const int64_t left = rows - row;
    with_count<block_rows>(left > block_rows && left <= block_rows + 2 ? 4 : left, [&]<int Rows> {
      action.template operator()<Rows>(row);
      row += Rows;
    });
  }
}

/// If it `HasPairs`, the factors are those of PairLoops.
template <class T, bool HasPairs, int Rows, int Vectors>
struct Block {
  [[gnu::always_inline]] Block() {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = batch<T>(T{0});
  }

  /// One step: the element `along` each row of a, times a row of b.
  [[gnu::always_inline]] void add(const T* const (&a)[Rows], int64_t along, const T* b) {
    batch<T> values[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) values[j] = batch<T>::load_unaligned(b + j * lanes_of<T>);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const batch<T> factor(a[i][along]);
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[i][j] = with_product(sums[i][j], factor, values[j]);
    }
  }

  batch<T> sums[Rows][Vectors];

 private:
  [[gnu::always_inline]] static batch<T> with_product(batch<T> sum, batch<T> a, batch<T> b) {
#if defined(__AVX512F__)
    if constexpr (HasPairs)
      return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a.data), reinterpret_cast<__m512bh>(b.data));
#endif
    return multiply_add(a, b, sum);
  }
};

}  // namespace weft::cpu::WEFT_ISA

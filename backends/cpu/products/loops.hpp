// The register-blocked loops behind matrix products and convolutions, compiled for each instruction set. Strides and
// offsets count elements. An element's bits depend on its own terms alone, not on where in a block it lies.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

/// c[i * c_row + j] = the sum over s of a[i * a_row + s * a_step] * b[b_steps[s] + j], with j in the lanes. b is read
/// in whole vectors. Its table lets it be a patch matrix that is never built.
template <class T>
struct RowProduct {
  std::int64_t rows, columns, steps;
  const T* a;
  std::int64_t a_row, a_step;
  const T* b;
  const std::int64_t* b_steps;
  T* c;
  std::int64_t c_row;
  bool adds;  ///< To what c holds.
  /// The panel that the next product will read, if it may still be in main memory. It is fetched meanwhile.
  const void* next_panel = nullptr;
};

/// c[i * c_row + j] = the sum over s of a[i * a_row + s] * b[b_columns[j] + s], with s in the lanes.
template <class T>
struct DotProducts {
  std::int64_t rows, columns, steps;
  const T* a;
  std::int64_t a_row;
  const T* b;
  const std::int64_t* b_columns;
  T* c;
  std::int64_t c_row;
  bool adds;
};

inline constexpr int largest_tiny_side = 8;

/// `count` products of matrices with no side above largest_tiny_side, into a dense c.
template <class T>
struct TinyProducts {
  struct Factor {
    const T* data;
    std::int64_t matrix, row, column;
  };
  std::int64_t count, m, n, k;
  Factor a, b;
  T* c;
};

/// RowProduct is fastest on a multiple of this many rows.
inline constexpr int block_rows = 6;

template <class T>
struct ProductLoopsOf {
  int lanes;
  int panel;  ///< RowProduct is fastest on a multiple of this many columns.
  void (*rows)(const RowProduct<T>& product);
  void (*dots)(const DotProducts<T>& products);
  void (*tiny)(const TinyProducts<T>& products);
  /// to[r * to_row + c] = from[r * from_row + c * from_column], where one of those two strides is 1. Each row is
  /// filled up with zeros to a whole vector.
  void (*pack)(std::int64_t rows, std::int64_t columns, const T* from, std::int64_t from_row, std::int64_t from_column,
               T* to, std::int64_t to_row);
};

/// Two neighbouring terms of a sum, rounded to bf16, make a pair. It takes the place of one float, and an odd last
/// term is paired with 0. Only for multiplies_bf16().
struct PairLoops {
  /// With pairs for a and b, and so half the steps.
  void (*rows)(const RowProduct<float>& product);
  /// Like `pack`, with pairs of two rows in each row.
  void (*pair_rows)(std::int64_t rows, std::int64_t columns, const float* from, std::int64_t from_row,
                    std::int64_t from_column, float* to, std::int64_t to_row);
  /// With pairs of two columns, which are neighbours in memory.
  void (*pair_columns)(std::int64_t rows, std::int64_t columns, const float* from, std::int64_t from_row, float* to,
                       std::int64_t to_row);
};

struct ProductLoops {
  ProductLoopsOf<float> f32;
  ProductLoopsOf<double> f64;
  PairLoops bf16;
};
WEFT_PER_ISA(ProductLoops, product_loops)

template <class T>
const ProductLoopsOf<T>& product_loops_of() {
  if constexpr (std::is_same_v<T, float>) {
    return product_loops().f32;
  } else {
    return product_loops().f64;
  }
}

}  // namespace weft::cpu

// The leaf loops of the window kernels, compiled for each instruction set. Strides and offsets count elements.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.hpp"

namespace weft::cpu {

/// From `first` up to, but without, `last`.
struct Interval {
  std::int64_t first, last;
};
constexpr std::int64_t length(Interval interval) { return interval.last - interval.first; }

/// `planes` times `rows` rows of `count` elements.
struct BlockShape {
  std::int64_t planes, rows, count;
};
struct BlockStrides {
  std::int64_t plane, row, element;
};
using MoveBlock = void (*)(const BlockShape& shape, const void* from, const BlockStrides& from_strides, void* to,
                           const BlockStrides& to_strides);

struct BlockLoops {
  MoveBlock copy_1_byte, copy_4_bytes, copy_8_bytes, add_i64, add_f32, add_f64;
  /// to[c * to_stride + r] = from[r * from_stride + c].
  void (*transpose_f32)(std::int64_t rows, std::int64_t columns, const float* from, std::int64_t from_stride, float* to,
                        std::int64_t to_stride);
};
WEFT_PER_ISA(BlockLoops, block_loops)

/// Some rows of a tap table, in each of `planes`: row i of `to` is the sum over t in [starts[i], starts[i + 1]) of
/// weights[t] times row indices[t] - first_input of `from`. A row is `width` elements, and rows start `pitch` apart.
template <class T>
struct TapRun {
  const std::int64_t *starts, *indices;
  const T* weights;
  std::int64_t outputs, first_input, width, pitch;
  const T* from;
  T* to;
  std::int64_t planes = 1, from_stride = 0, to_stride = 0;
};

/// How many narrow rows are transposed into one tile, so that taps along them become whole vectors.
inline constexpr int transposed_rows = 16;

struct RowSumLoops {
  int vector_bytes;
  void (*sum_f32)(const TapRun<float>& run);
  void (*sum_f64)(const TapRun<double>& run);
};
WEFT_PER_ISA(RowSumLoops, row_sum_loops)
inline void sum_rows(const TapRun<float>& run) { row_sum_loops().sum_f32(run); }
inline void sum_rows(const TapRun<double>& run) { row_sum_loops().sum_f64(run); }

/// A max pool over pixels that are each one value, or one vector with a plane in every lane.
template <class T>
struct PoolRun {
  const Interval* windows[3];  ///< Along each axis, the pixels of every window, padding left out.
  std::int64_t counts[3];
  std::int64_t slice_stride, row_stride;  ///< In pixels.
  std::int64_t first_pixel;               ///< The one that `image` and the gradient start at.
  const T* image;
  const T* cotangent;  ///< nullptr for the pool itself.
  T* result;           ///< The maxima, or the gradient to add to.
};

struct PoolLoops {
  int lanes;
  void (*pool_lanes)(const PoolRun<float>& run);
  void (*pool_f32)(const PoolRun<float>& run);
  void (*pool_f64)(const PoolRun<double>& run);
};
WEFT_PER_ISA(PoolLoops, pool_loops)

/// The matrix of vectors c(i, j) = the sum over s of a[i * a_row + s * a_step] * b[b_columns[j] + b_steps[s]].
/// The offset tables let b be a patch matrix that is never built.
struct LaneProduct {
  std::int64_t rows, columns, steps;
  const float* a;
  std::int64_t a_row, a_step;
  const float* b;
  const std::int64_t *b_columns, *b_steps;
  /// c(i, j) belongs at c[c_rows[i] + c_columns[j]].
  float* c;
  const std::int64_t *c_rows, *c_columns;
};

struct ConvLoops {
  int lanes;
  /// a holds scalars; c is stored, or added to what is there.
  void (*store)(const LaneProduct& product);
  void (*add)(const LaneProduct& product);
  /// a holds vectors; the sum of each c's lanes is added to the scalar there.
  void (*add_lanes)(const LaneProduct& product);
};
WEFT_PER_ISA(ConvLoops, conv_loops)

}  // namespace weft::cpu

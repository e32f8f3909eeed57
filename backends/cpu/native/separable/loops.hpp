// The separable filters' leaf loops, compiled for each instruction set. Strides count elements.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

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

/// to[i] = the sum over t of weights[t] * from[rows[t] * row_stride + i], for bytes or floats.
struct RowSum {
  const void* from;
  const std::int64_t* rows;
  std::int64_t row_stride;
  const float* weights;
  std::int64_t taps, width;
  float* to;
};

inline constexpr int lane_sum_rows = 4;

/// Sums along up to lane_sum_rows rows, a vector of outputs at a time. Vector v has the terms from ends[v - 1] to
/// ends[v]. Term t has a pick and a weight for each lane: it takes the element that far after windows[t], less than two
/// vectors on, or nothing if the pick is negative.
struct LaneSums {
  const std::int32_t *ends, *windows, *picks;
  const float* weights;
  std::int64_t rows, outputs;
  const float* from;
  std::int64_t from_pitch;
  float* to;
};

/// Writes the means of 2 x 2 grey pixels from two rows. The stride and the count are in elements.
using Halving = void (*)(const void* from, std::int64_t row_stride, std::int64_t outputs, float* to);

struct RowSumLoops {
  int vector_bytes;
  void (*sum_f32)(const TapRun<float>& run);
  void (*sum_f64)(const TapRun<double>& run);
  /// These are null for an instruction set that cannot pick lanes.
  void (*sum_bytes)(const RowSum& sum);
  void (*sum_floats)(const RowSum& sum);
  void (*sum_lanes)(const LaneSums& sums);
  Halving halve_bytes, halve_floats;
};
WEFT_PER_ISA(RowSumLoops, row_sum_loops)
inline void sum_rows(const TapRun<float>& run) { row_sum_loops().sum_f32(run); }
inline void sum_rows(const TapRun<double>& run) { row_sum_loops().sum_f64(run); }

}  // namespace weft::cpu

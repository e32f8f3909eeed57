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

struct RowSumLoops {
  int vector_bytes;
  void (*sum_f32)(const TapRun<float>& run);
  void (*sum_f64)(const TapRun<double>& run);
};
WEFT_PER_ISA(RowSumLoops, row_sum_loops)
inline void sum_rows(const TapRun<float>& run) { row_sum_loops().sum_f32(run); }
inline void sum_rows(const TapRun<double>& run) { row_sum_loops().sum_f64(run); }

}  // namespace weft::cpu

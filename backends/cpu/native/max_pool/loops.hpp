// Max pooling's leaf loops, compiled for each instruction set.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"
#include "backends/cpu/tasks/interval.hpp"

namespace weft::cpu {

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

}  // namespace weft::cpu

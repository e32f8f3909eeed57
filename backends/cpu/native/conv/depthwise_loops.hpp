// The loop of a depthwise convolution, compiled for each instruction set.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

/// The loop reads up to this many elements beyond `count`, of the pixels under each tap and of each mask.
inline constexpr std::int64_t stencil_overrun = 64;

/// results[i] = the sum over x of masks[x * mask_pitch + i] & the sum over y of
/// taps[y * columns + x] * pixels[i + y * row_step + x * column_step].
struct FlatStencil {
  std::int64_t count, rows, columns, row_step, column_step;
  const float *taps, *pixels;
  const std::int32_t* masks;
  std::int64_t mask_pitch;
  float* results;
};

struct DepthwiseLoops {
  void (*apply)(const FlatStencil& stencil);
};
WEFT_PER_ISA(DepthwiseLoops, depthwise_loops)

}  // namespace weft::cpu

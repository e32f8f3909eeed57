// The loops of a convolution with its channels last, compiled for each instruction set. Offsets count elements.
#pragma once

#include "backends/cpu/native/conv/ending.hpp"
#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

/// c[c_rows[i] + j] = the sum over s of a[a_rows[i] + a_steps[s]] * b[s * b_step + j], for one panel of columns. The
/// tables let a be a patch matrix that is never built. b is read in whole vectors.
struct WindowProduct {
  std::int64_t rows, columns, steps;
  const float* a;
  const std::int64_t *a_rows, *a_steps;
  const float* b;
  std::int64_t b_step;
  float* c;
  const std::int64_t* c_rows;
  bool adds;
  Ending ending = {};
};

struct WindowLoops {
  void (*multiply)(const WindowProduct& product);
  /// With PairLoops' pairs.
  void (*multiply_pairs)(const WindowProduct& product);
  /// Column j reads a[a_rows[i] + a_steps[s] + j], in whole vectors.
  void (*depthwise)(const WindowProduct& product);
};
WEFT_PER_ISA(WindowLoops, window_loops)

}  // namespace weft::cpu

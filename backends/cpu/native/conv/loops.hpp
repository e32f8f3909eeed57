// Convolution's leaf loops, compiled for each instruction set. Strides and offsets count elements.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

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

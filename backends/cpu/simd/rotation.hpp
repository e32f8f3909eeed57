// A plane rotation of two vectors, on which the iteration for eigenvectors spends its time.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

/// (x, y) becomes (c x + s y, c y - s x).
struct RotationLoops {
  void (*f32)(float* x, float* y, std::int64_t count, float c, float s);
  void (*f64)(double* x, double* y, std::int64_t count, double c, double s);
};
WEFT_PER_ISA(RotationLoops, rotation_loops)

}  // namespace weft::cpu

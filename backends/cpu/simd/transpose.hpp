// Transposing a matrix of either floating type.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/block_loops.hpp"

namespace weft::cpu {

/// to[c * to_stride + r] = from[r * from_stride + c].
inline void transpose(std::int64_t rows, std::int64_t columns, const float* from, std::int64_t from_stride, float* to,
                      std::int64_t to_stride) {
  block_loops().transpose_f32(rows, columns, from, from_stride, to, to_stride);
}
inline void transpose(std::int64_t rows, std::int64_t columns, const double* from, std::int64_t from_stride, double* to,
                      std::int64_t to_stride) {
  block_loops().copy_8_bytes({1, rows, columns}, from, {0, from_stride, 1}, to, {0, 1, to_stride});
}

}  // namespace weft::cpu

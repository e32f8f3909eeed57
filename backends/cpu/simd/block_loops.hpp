// Copying, adding and transposing strided blocks, for the kernels that slide windows. Strides count elements.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

/// `planes` times `rows` rows of `count` elements.
struct BlockShape {
  std::int64_t planes, rows, count;
};
struct BlockStrides {
  std::int64_t plane, row, element;
  const std::int64_t* row_starts = nullptr;  ///< Only for the source. If given, they replace `row`.
};
using MoveBlock = void (*)(const BlockShape& shape, const void* from, const BlockStrides& from_strides, void* to,
                           const BlockStrides& to_strides);

inline constexpr int most_picked_bytes = 16;
[[gnu::always_inline]] constexpr bool is_picked_pixel(std::int64_t bytes) {
  return bytes <= 4 || (bytes <= most_picked_bytes && bytes % 4 == 0);
}

struct BlockLoops {
  MoveBlock copy_1_byte, copy_4_bytes, copy_8_bytes, add_i64, add_f32, add_f64;
  /// to[c * to_stride + r] = from[r * from_stride + c].
  void (*transpose_f32)(std::int64_t rows, std::int64_t columns, const float* from, std::int64_t from_stride, float* to,
                        std::int64_t to_stride);
  /// Copies the pixel that starts at each offset, in bytes, for a size that is_picked_pixel. The offsets -2 and -1
  /// stand for the two in `missing`, which are most_picked_bytes apart.
  void (*pick_pixels)(std::int64_t bytes, const void* image, const std::int32_t* offsets, std::int64_t count,
                      const void* missing, void* to);
};
WEFT_PER_ISA(BlockLoops, block_loops)

}  // namespace weft::cpu

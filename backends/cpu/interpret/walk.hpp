// Where a box's lanes lie in a buffer. The *.isa.cpp files use it too, so all of it is inlined.
#pragma once

#include <cstdint>
#include <type_traits>

namespace weft::cpu {

/// Lane c of row r is number r * pitch + c.
struct Grid {
  int rows, columns;
  std::int64_t pitch;
};

/// In elements. Where there are offsets, their stride is 0.
struct Walk {
  Grid lanes;
  std::int64_t row_stride, column_stride;
  const std::int64_t* row_offsets = nullptr;
  const void* offsets = nullptr;  ///< i64 if `is_wide`, and else i32.
  std::int64_t offsets_pitch = 0;
  bool is_wide = false;
};

[[gnu::always_inline]] inline std::int64_t start_of_row(const Walk& walk, std::int64_t row) {
  return walk.row_offsets != nullptr ? walk.row_offsets[row] : row * walk.row_stride;
}

/// Calls visit(lane, offset) for every lane in order.
template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(const Walk walk, Visit visit) {
  const std::int64_t columns = walk.lanes.columns;
  const auto by_stride = [&](auto stride) __attribute__((always_inline)) {
    for (std::int64_t row = 0; row < walk.lanes.rows; ++row) {
      const std::int64_t first = row * walk.lanes.pitch, start = start_of_row(walk, row);
      for (std::int64_t i = 0; i < columns; ++i) visit(first + i, start + i * stride);
    }
  };
  const auto by_offsets = [&](const auto* offsets) __attribute__((always_inline)) {
    for (std::int64_t row = 0; row < walk.lanes.rows; ++row, offsets += walk.offsets_pitch) {
      const std::int64_t first = row * walk.lanes.pitch, start = start_of_row(walk, row);
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < columns; ++i) {
        std::int64_t offset = offsets[i];
        // Keeps the loop scalar, which measures faster than gather instructions or vectors built lane by lane.
        asm("" : "+r"(offset));
        visit(first + i, start + offset);
      }
    }
  };
  if (walk.offsets != nullptr) {
    return walk.is_wide ? by_offsets(static_cast<const std::int64_t*>(walk.offsets))
                        : by_offsets(static_cast<const std::int32_t*>(walk.offsets));
  }
  // A constant stride lets the compiler shuffle whole vectors.
  switch (walk.column_stride) {
    case 0: return by_stride(std::integral_constant<int, 0>());
    case 1: return by_stride(std::integral_constant<int, 1>());
    case 2: return by_stride(std::integral_constant<int, 2>());
    case 3: return by_stride(std::integral_constant<int, 3>());
    case 4: return by_stride(std::integral_constant<int, 4>());
    default: return by_stride(walk.column_stride);
  }
}

}  // namespace weft::cpu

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
    case -1: return by_stride(std::integral_constant<int, -1>());
    case 0: return by_stride(std::integral_constant<int, 0>());
    case 1: return by_stride(std::integral_constant<int, 1>());
    case 2: return by_stride(std::integral_constant<int, 2>());
    case 3: return by_stride(std::integral_constant<int, 3>());
    case 4: return by_stride(std::integral_constant<int, 4>());
    default: return by_stride(walk.column_stride);
  }
}

/// Four scatters that differ only in their i32 offsets and their updates, as a sampler's taps do.
struct Taps {
  static constexpr int count = 4, stretch = 128;
  Walk walk;
  const std::int32_t* offsets[count];
  const void* updates[count];
};

/// The order of their additions: visit(row, first column, columns) for each stretch, in which visit_lanes picks the
/// lanes.
template <class Visit>
[[gnu::always_inline]] inline void for_each_stretch(Grid lanes, Visit visit) {
  for (int first = 0; first < lanes.columns; first += Taps::stretch) {
    const int left = lanes.columns - first;
    for (int row = 0; row < lanes.rows; ++row) visit(row, first, left < Taps::stretch ? left : Taps::stretch);
  }
}
/// Every fourth in turn: a load that partly overlaps a recent store, as a neighbour's would, stalls.
template <class Visit>
[[gnu::always_inline]] inline void visit_lanes(int count, Visit visit) {
  for (int phase = 0; phase < 4; ++phase) {
    for (int i = phase; i < count; i += 4) visit(i);
  }
}

}  // namespace weft::cpu

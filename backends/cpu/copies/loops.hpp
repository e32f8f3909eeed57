// Copying rows of picked elements, compiled for each instruction set.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.hpp"

namespace weft::cpu {

/// `count` elements from `first` on, rising or falling by one.
struct PickedRun {
  std::int64_t first, count;
  bool falls;
};

/// Row i is picked from `from` + i * from_row + starts[i * starts_row], and goes to `to` + i * to_row. These count
/// elements.
struct PickedRows {
  std::int64_t rows, width;
  const void* from;
  void* to;
  const std::int64_t* starts;
  std::int64_t from_row, to_row, starts_row;
  /// Within a row: its runs, or if there are none, each element's offset.
  const PickedRun* runs;
  std::int64_t run_count;
  const std::int64_t* offsets;
};

struct PickLoops {
  using Copy = void (*)(const PickedRows& picked);
  Copy (*find)(std::int64_t element_bytes);
};
WEFT_PER_ISA(PickLoops, pick_loops)

}  // namespace weft::cpu

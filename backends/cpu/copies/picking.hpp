// A fast path for programs that only pick elements: index_select, flip, and padding by reflection or wrapping.
//
// Their indices are the same for a whole row, or the same in every row. So they are computed once, into tables, and
// neighbours are then copied as runs, where a routine would look up every element.
#pragma once

#include <optional>

#include "backends/plan/device.hpp"

namespace weft::cpu {

/// Nothing if the program does more than that, or is too small to repay the tables.
std::optional<plan::Launch> prepare_picking(const plan::Program& program);

}  // namespace weft::cpu

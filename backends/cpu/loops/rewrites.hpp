// Rewrites of a kernel program. They keep its loops, its strides, and its results to the bit.
#pragma once

#include <optional>

#include "backends/plan/ir/program.hpp"

namespace weft::plan {

/// The values that an instruction can have, NaN aside.
struct Range {
  double low, high;
};
/// Interval analysis, one range for each instruction.
std::vector<Range> find_ranges(const Program& program);

/// Does in i32 whatever i64 arithmetic provably fits, and drops the checks of indices that are provably in range.
/// Users write i64 indices, which take twice the lanes and for which AVX2 has no conversion and no product.
Program narrow_indices(const Program& program);

/// The instructions that read an argument on the way to an address. A user's `clamp(x, 0, width - 1)` has two, and
/// no range can be proved while they are unknown.
std::vector<int> arguments_in_addresses(const Program& program);
/// With each of those `instructions` that has a value made a constant.
Program specialise(Program program, const std::vector<int>& instructions,
                   const std::vector<std::optional<Word>>& values);

}  // namespace weft::plan

// Rewrites of a kernel program, for any backend. They keep its results to the bit, and all but `shortened` keep its
// loops and its strides.
#pragma once

#include <functional>
#include <optional>
#include <span>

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

/// Joins equal instructions, and drops those that no effect needs.
Program tidied(const Program& program);

/// The instructions that read an argument on the way to an address. A user's `clamp(x, 0, width - 1)` has two, and
/// no range can be proved while they are unknown.
std::vector<int> arguments_in_addresses(const Program& program);
/// With each of those `instructions` that has a value made a constant.
Program specialise(Program program, const std::vector<int>& instructions,
                   const std::vector<std::optional<Word>>& values);

/// Each of the first `axes` loops starts at a position that an argument gives, from `first_argument` on. What `stays`
/// keeps its address.
Program with_movable_start(Program program, int axes, int first_argument,
                           const std::function<bool(const Instruction&)>& stays);
/// With those extents for its first loops. Loops of one turn go, and those that every address runs through as one join.
Program shortened(Program program, std::span<const std::int64_t> extents);

/// Calls visit(int&) for each register that an instruction reads.
template <class SomeInstruction, class Visit>
void for_each_register(SomeInstruction& instruction, const Visit& visit) {
  for (auto& operand : instruction.operands) {
    if (operand >= 0) visit(operand);
  }
  for (auto& term : instruction.address.registers) visit(term.source);
}

}  // namespace weft::plan

#include "backends/gpu/programs/distribution.hpp"

#include <algorithm>
#include <bit>

#include "backends/gpu/builder.hpp"

namespace weft::gpu {
namespace {

using detail::divide_up;
using plan::AxisSet;

/// Where another launch can follow, no thread adds more values in a row. So a long sum is added in blocks throughout.
constexpr std::int64_t longest_sum = 128;
/// Shorter runs would spend more on folding than on the values.
constexpr std::int64_t shortest_sum = 16;
/// A thread's instructions that take about as long as a launch.
constexpr std::int64_t launch_instructions = 2048;
/// Neighbouring loops that a group takes, so that it reads whole sectors of memory.
constexpr std::int64_t fewest_neighbours = 16;

std::int64_t power_of_two_from(std::int64_t least) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
}

/// The axis along which most work stays the same (channels, for a sampler), if that is enough to pay for a loop.
AxisSet axis_worth_looping(const plan::Program& program) {
  std::ptrdiff_t most = std::max<std::ptrdiff_t>(8, std::ssize(program.code) / 4);
  AxisSet best = 0;
  for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
    const AxisSet bit = AxisSet{1} << axis;
    const std::ptrdiff_t hoisted = std::ranges::count_if(program.code, [&](const plan::Instruction& instruction) {
      return !is_effect(instruction.action) && instruction.varies != 0 && (instruction.varies & bit) == 0;
    });
    if (program.extents[axis] > 1 && hoisted > most) {
      most = hoisted;
      best = bit;
    }
  }
  return best;
}

void share_reduction(Distribution& result, std::int64_t instructions, bool may_have_parts) {
  const std::int64_t size = result.loop_size, needed = divide_up(size, longest_sum);
  if (size <= shortest_sum) return;
  const std::int64_t merging = result.is_innermost ? std::min(warp, size / 4) : 1;
  const std::int64_t wanted = std::max({needed, merging, std::min(lanes_for(result.loops, size), size / shortest_sum)});
  const std::int64_t neighbours =
      result.is_innermost ? 1 : std::min(power_of_two_from(result.loops), fewest_neighbours);
  const std::int64_t tallest = std::max(group_size / neighbours, may_have_parts ? 1 : power_of_two_from(needed));
  result.height = std::min({power_of_two_from(wanted), tallest, std::int64_t{group_size}});
  const std::int64_t run = divide_up(size, result.height);
  if (may_have_parts && (run > longest_sum || run * instructions > launch_instructions))
    result.parts = divide_up(wanted, result.height);
  result.lanes = result.height * result.parts;
}

}  // namespace

std::int64_t Distribution::loops_in_a_group() const { return group_size / height; }

std::int64_t Distribution::threads() const {
  return folds_in_groups() ? divide_up(loops, loops_in_a_group()) * parts * group_size : loops * lanes;
}

std::int64_t lanes_for(std::int64_t loops, std::int64_t size) { return std::min(size, divide_up(busy_threads, loops)); }

Distribution distribute(const plan::Program& program, bool may_have_parts) {
  const bool reduces = std::ranges::any_of(
      program.code, [](const plan::Instruction& instruction) { return instruction.action == plan::Action::reduce; });
  Distribution result;
  result.looped = reduces ? program.reduced : axis_worth_looping(program);
  for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
    result.is_innermost = (result.looped >> axis & 1) != 0;
    (result.is_innermost ? result.loop_size : result.loops) *= program.extents[axis];
  }
  if (reduces) {
    share_reduction(result, std::ssize(program.code), may_have_parts);
  } else {
    const std::int64_t wanted = std::max(lanes_for(result.loops, result.loop_size), result.is_innermost ? warp : 1);
    result.lanes = std::min(wanted, divide_up(result.loop_size, 4));
  }
  return result;
}

}  // namespace weft::gpu

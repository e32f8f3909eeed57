#include "backends/gpu/schedule.hpp"

#include <algorithm>

#include "backends/gpu/builder.hpp"

namespace weft::gpu {
namespace {

using detail::divide_up;
using plan::AxisSet;

/// No thread adds more values in a row, which makes a long sum blocked at every level.
constexpr std::int64_t longest_sum = 128;
/// Shorter runs would spend more on partial results than on the values.
constexpr std::int64_t shortest_sum = 16;
/// Threads whose accesses the hardware can merge.
constexpr std::int64_t warp = 32;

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

}  // namespace

std::int64_t lanes_for(std::int64_t loops, std::int64_t size) { return std::min(size, divide_up(busy_threads, loops)); }

Schedule schedule(const plan::Program& program) {
  const bool reduces = std::ranges::any_of(
      program.code, [](const plan::Instruction& instruction) { return instruction.action == plan::Action::reduce; });
  const int rank = static_cast<int>(program.extents.size());
  Schedule result;
  result.looped = reduces ? program.reduced : axis_worth_looping(program);
  for (int axis = 0; axis < rank; ++axis) {
    const AxisSet from_here = result.looped >> axis;
    const bool is_looped = (from_here & 1) != 0;
    (is_looped ? result.loop_size : result.threads) *= program.extents[axis];
    if (!is_looped) result.thread_axes.push_back(axis);
    if (from_here == 1) result.thread_axes.push_back(Schedule::lane);
  }

  const std::int64_t size = result.loop_size;
  const bool is_innermost = result.looped >> (rank - 1) != 0;
  const std::int64_t wanted = std::max(lanes_for(result.threads, size), is_innermost ? warp : 1);
  if (!reduces) {
    result.lanes = std::min(wanted, divide_up(size, 4));
  } else if (size > longest_sum) {
    result.lanes = std::max(divide_up(size, longest_sum), std::min(wanted, size / shortest_sum));
    result.has_partials = true;
  }
  result.threads *= result.lanes;
  return result;
}

}  // namespace weft::gpu

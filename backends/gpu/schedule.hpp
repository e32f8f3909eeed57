// How a kernel program's index space is shared among threads.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/plan/ir/program.hpp"

namespace weft::gpu {

/// A thread fixes the axes that are not looped, and a lane. It visits every `lanes`-th position of the looped axes.
struct Schedule {
  /// Stands for the lane among `thread_axes`.
  static constexpr int lane = -1;

  plan::AxisSet looped = 0;
  std::int64_t loop_size = 1, lanes = 1, threads = 1;
  /// The digits of a thread's number, outermost first. The lane takes the innermost looped axis's place, so that
  /// neighbouring threads touch neighbouring elements.
  std::vector<int> thread_axes;
  /// Whether each lane writes its own partial reductions, which another kernel folds.
  bool has_partials = false;
};

Schedule schedule(const plan::Program& program);

/// How many threads should share a loop of `size` steps, if there are `loops` such loops: enough to fill the device.
std::int64_t lanes_for(std::int64_t loops, std::int64_t size);

}  // namespace weft::gpu

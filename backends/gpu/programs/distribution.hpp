// How a kernel program's index space is shared among threads.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/plan/ir/program.hpp"

namespace weft::gpu {

/// There is a loop for each position of the axes that are not looped. `lanes` threads share a loop, and each takes
/// every `lanes`-th position of the looped axes.
///
/// The lanes of a reduction fold their totals within a group, which has `height` lanes of each of its loops. A sum over
/// the rows of [1000, 64] has a height of 16, and so 4 groups of 16 loops. Where that is too few lanes, `parts` groups
/// share a loop, and a second launch folds their results.
struct Distribution {
  plan::AxisSet looped = 0;
  std::int64_t loops = 1, loop_size = 1, lanes = 1;
  std::int64_t height = 1, parts = 1;
  /// Whether the last axis is looped, so that neighbouring threads are lanes of one loop.
  bool is_innermost = false;

  bool folds_in_groups() const { return height > 1 || parts > 1; }
  std::int64_t loops_in_a_group() const;
  std::int64_t threads() const;
};

/// Unless it `may_have_parts`, one launch finishes every reduction.
Distribution distribute(const plan::Program& program, bool may_have_parts);

/// How many threads should share a loop of `size` steps, if there are `loops` such loops: enough to fill the device.
std::int64_t lanes_for(std::int64_t loops, std::int64_t size);

}  // namespace weft::gpu

// From distributed programs to one kernel: the threads' positions, their loops, and the folds within a group.
#pragma once

#include <span>

#include "backends/gpu/programs/distribution.hpp"
#include "backends/gpu/programs/stage.hpp"

namespace weft::gpu {

/// One program of a launch, which has groups of its own.
struct Section {
  Stage stage;
  Distribution distribution;
  /// If the distribution has parts, a scratch buffer for each dtype that is reduced. It is [reduction of that dtype,
  /// loop, part] if the distribution is_innermost, and else [reduction, part, loop].
  std::map<DType, Slot> partials = {};
};

KernelCall print_kernel(std::span<const Section> sections);

}  // namespace weft::gpu

#pragma once

#include <map>
#include <vector>

#include "backends/gpu/recipe.hpp"
#include "backends/gpu/tally.hpp"

namespace weft::gpu {

/// A program, and where its buffers and arguments are.
struct Stage {
  plan::Program program;
  std::vector<Slot> inputs = {}, outputs = {};
  plan::List<int> arguments = {};  ///< Which of the launch's each one is. If empty, they have the same numbers.
  /// For the outputs whose additions are to be repeatable.
  std::map<int, Tallies> tallies = {};
  /// With tallies, false for the first of its two runs, which adds nothing anywhere.
  bool is_adding = true;
};

}  // namespace weft::gpu

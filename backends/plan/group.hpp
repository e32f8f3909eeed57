// What grouping decides, and how a group becomes a kernel.
#pragma once

#include <set>

#include "backends/plan/access.hpp"
#include "backends/plan/passes.hpp"

namespace weft::plan {

struct Group {
  /// The values that it stores, last first.
  std::vector<int> roots = {};
  /// Of a fused group's loop; empty for a matmul or a native kernel.
  Cuts cuts = {};
  /// Groups run from the highest level down to 0. `ceiling` keeps it below those that it loads from.
  int level = 0;
  int ceiling = std::numeric_limits<int>::max();
  int instructions = 0;
  /// Only under a limit on bindings: the values that it would now have to be given, and its other bindings.
  std::set<int> given = {};
  int other_bindings = 0;
  /// The destination that all its reductions share, or -1.
  IndexId reduces_to = -1;
};

/// `group_of` gives the group that stores each value, or -1.
Kernel emit_program(const Graph& graph, Accesses& accesses, const std::vector<int>& group_of, int id, Group& group);
/// For a group of one matmul, of one Call, or of sibling gradient Calls.
Kernel emit_opaque(const Graph& graph, const Group& group);

}  // namespace weft::plan

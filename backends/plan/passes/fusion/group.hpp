// The steps of fusion: values are placed in groups, and each group is emitted as a kernel.
#pragma once

#include <set>

#include "backends/plan/device.hpp"
#include "backends/plan/memory/costs.hpp"
#include "backends/plan/passes/fusion/access.hpp"

namespace weft::plan {

struct Group {
  /// The values that it stores, last first.
  List<int> roots = {};
  /// Of a program's loop; empty for a matmul or a native kernel.
  Cuts cuts = {};
  /// Groups run from the highest tier down to 0. `ceiling` keeps it below those that it loads from.
  int tier = 0;
  int ceiling = std::numeric_limits<int>::max();
  int instructions = 0;
  /// Only under a limit on bindings: the values that it would now have to be given, and its other bindings.
  std::set<int> given = {};
  int other_bindings = 0;
  /// The destination that all its reductions share, or -1.
  IndexId reduces_to = -1;
  /// Of its first root, and of those that it took in only as relatives.
  Holding holding = {};
};

struct Placement {
  List<Group> groups;
  List<int> group_of;  ///< For each value, the group that stores it, or -1.
};

/// Gives one label to the values that could share computed inputs. Others gain nothing from sharing a kernel.
List<int> find_families(const Graph& graph);
Placement place_values(const Graph& graph, Accesses& accesses, const Capabilities& capabilities);

/// For group `id`, which has a loop.
Kernel emit_program(const Graph& graph, Accesses& accesses, Placement& placement, int id);
/// For a group of one matmul, of one Call, of sibling gradient Calls, or of the results of one user's op.
Kernel emit_opaque(const Graph& graph, const Group& group, const Capabilities& capabilities);
/// The value whose buffer a product reads for that operand: itself, or what it is a view of.
int source_of_operand(const Graph& graph, int id, const Capabilities& capabilities);

}  // namespace weft::plan

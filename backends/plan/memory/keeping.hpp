// Whether a value is kept or computed again.
//
// The question comes up when an evaluation meets a value that an earlier one computed and let go, and that something
// new reads. It is kept if the work of computing it again outweighs the memory that keeping it adds. So a product read
// at every step of a rollout is kept, as is a dataset built before a loop; the 10 GB of abs(column - row) are not.
#pragma once

#include "core/graph/node.hpp"

namespace weft::plan {

/// What computing a pending value again would take.
struct Recomputation {
  /// Along the costliest chain of pending values, in cheap operations on one element.
  double work = 0;
  /// Of the largest data that it is made from. An untracked value that is kept lets go of those.
  double source_bytes = 0;
  /// It is as large as a product that is far larger than its factors. A chain makes those again and stores none.
  bool are_scores = false;

  /// Adds one input of `reader`.
  void add_input(const detail::Node& reader, const detail::Node& input, const Recomputation& of_input);
  /// Adds the node itself, after its inputs.
  void add_own(const detail::Node& node);
};

Recomputation of_evaluated(const detail::Node& node);
bool is_worth_keeping(const detail::Node& node, const Recomputation& again);

}  // namespace weft::plan

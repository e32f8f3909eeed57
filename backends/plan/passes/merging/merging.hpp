// The frame of the passes that make one kernel of a kernel and some of its readers.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "backends/plan/ir/schedule.hpp"

namespace weft::plan {

/// Whether the kernel needs the contents of a buffer that one of `values` owns.
bool needs_any(const Kernel& kernel, const List<int>& storage, const std::set<int>& values);

/// Kernels in an order in which they can run. Each but the first reads a result of an earlier one, and none updates a
/// buffer in place.
struct Members {
  List<const Kernel*> kernels;
  /// For each value, how many kernels bind it as an input or update it. Being an output of the graph counts once.
  const List<int>& readers;

  bool writes(int value) const;
  bool is_read_by_others(int value) const;
};

struct Merger {
  /// Asked of a first kernel alone, and then with each reader that could join.
  std::function<bool(const Members&)> accepts;
  /// Of two or more that were accepted. It need set only the work, the inputs and the outputs.
  std::function<Kernel(const Members&)> merge;
};

/// Of programs and products. It has no arguments or values yet.
Kernel as_chain(const Graph& graph, const Members& members, const Bands& bands);

/// Other kernels that stood between the members move before or after the merged one.
Schedule merge_kernels(const Graph& graph, Schedule schedule, const Merger& merger);

}  // namespace weft::plan

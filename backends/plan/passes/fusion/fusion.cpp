#include "backends/plan/passes/fusion/group.hpp"
#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Schedule fuse(const Graph& graph, const Capabilities& capabilities) {
  Accesses accesses(graph);
  Placement placement = place_values(graph, accesses, capabilities);
  Schedule schedule;
  schedule.kernels.reserve(placement.groups.size());
  for (int id = 0; id < std::ssize(placement.groups); ++id) {
    const Group& group = placement.groups[id];
    schedule.kernels.push_back(group.cuts.empty() ? emit_opaque(graph, group, capabilities)
                                                  : emit_program(graph, accesses, placement, id));
    schedule.kernels.back().tier = group.tier;
  }
  // Groups were made from the outputs back.
  std::ranges::reverse(schedule.kernels);
  std::ranges::stable_sort(schedule.kernels, std::greater(), &Kernel::tier);

  for (int id = 0; id < graph.size(); ++id) {
    const bool is_shared = graph[id].is<prim::Reshape, prim::Pad, prim::ScatterAdd>();
    schedule.storage.push_back(is_shared ? schedule.storage[graph[id].inputs[0]] : id);
  }
  return schedule;
}

}  // namespace weft::plan

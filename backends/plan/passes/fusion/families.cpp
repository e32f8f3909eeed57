#include <numeric>

#include "backends/plan/passes/fusion/group.hpp"

namespace weft::plan {

List<int> find_families(const Graph& graph) {
  List<int> parent(graph.values.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto find = [&](int id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (value.is<prim::Matmul, prim::Call, prim::Reshape>()) continue;
    const int skipped = value.is<prim::Pad, prim::ScatterAdd, prim::Gather>() ? 1 : 0;
    for (const int direct : std::span(value.inputs).subspan(skipped)) {
      const int input = graph.unshaped(direct);
      const bool is_computed =
          graph[input].is<prim::Map, prim::Barrier, prim::Gather>() || detail::is_view(graph[input].op);
      if (is_computed && graph[input].numel() > 1) parent[find(input)] = find(id);
    }
  }
  for (int id = 0; id < graph.size(); ++id) parent[id] = find(id);
  return parent;
}

}  // namespace weft::plan

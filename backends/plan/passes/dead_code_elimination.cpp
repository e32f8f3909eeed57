#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Graph eliminate_dead_code(Graph graph) {
  std::vector<bool> is_needed(graph.values.size());
  for (const int output : graph.outputs) is_needed[output] = true;
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    for (const int input : graph[id].inputs) is_needed[input] = true;
  }
  return filter(std::move(graph),
                [&](const Graph&, const Value&, int id, int place) { return is_needed[id] ? place : -1; });
}

}  // namespace weft::plan

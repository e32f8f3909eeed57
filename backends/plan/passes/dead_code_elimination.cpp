#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Graph eliminate_dead_code(Graph graph) {
  std::vector<bool> is_needed(graph.values.size());
  for (const int output : graph.outputs) is_needed[output] = true;
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    for (const int input : graph[id].inputs) is_needed[input] = true;
  }
  return rewrite(std::move(graph),
                 [&](Graph& into, Value value, int id) { return is_needed[id] ? into.append(std::move(value)) : -1; });
}

}  // namespace weft::plan

#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Graph eliminate_empty_values(Graph graph) {
  if (std::ranges::count(graph.values, 0, &Value::numel) == 0) return graph;
  return rewrite(std::move(graph), [](Graph& into, Value&& value, int) {
    if (value.numel() == 0) return into.append({prim::Input{}, value.type});
    // Where the result has elements and an input has none, the last input has none.
    if (value.inputs.empty() || value.is<prim::Call>() || into[value.inputs.back()].numel() > 0)
      return into.append(std::move(value));
    return value.is<prim::Pad, prim::ScatterAdd>() ? value.inputs[0] : into.append({prim::Scalar{0, true}, value.type});
  });
}

}  // namespace weft::plan

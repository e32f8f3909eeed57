#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Graph lower_concats(Graph graph) {
  if (std::ranges::none_of(graph.values, &Value::is<prim::Concat>)) return graph;
  return rewrite(std::move(graph), [](Graph& into, Value&& value, int) {
    const auto* concat = value.as<prim::Concat>();
    if (concat == nullptr) return into.append(std::move(value));
    const std::size_t rank = value.type.shape.size();
    prim::Pad pad = {List<std::int64_t>(rank, 0), List<std::int64_t>(rank, 1), false};
    int whole = into.append({prim::Input{}, value.type});
    for (std::size_t i = 0; i < value.inputs.size(); ++i) {
      pad.start[concat->axis] = concat->starts[i];
      whole = into.append({pad, value.type, {whole, value.inputs[i]}});
    }
    return whole;
  });
}

}  // namespace weft::plan

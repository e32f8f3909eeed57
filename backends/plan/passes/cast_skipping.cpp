#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

/// The views between a value and the cast of bytes that it stems from, last first, and then that cast. Else empty.
List<int> path_to_bytes(const Graph& graph, int id) {
  constexpr std::size_t most_views = 6;
  List<int> path = {id};
  while (path.size() <= most_views && graph[path.back()].is<prim::Slice, prim::Reshape>())
    path.push_back(graph[path.back()].inputs[0]);
  const Value& last = graph[path.back()];
  const auto* map = last.as<prim::Map>();
  const bool widens = map != nullptr && map->opcode == Opcode::cast && graph[last.inputs[0]].type.dtype == DType::u8;
  return widens && last.type.dtype == DType::f32 ? path : List<int>();
}

}  // namespace

Graph skip_casts(Graph graph, const Capabilities& capabilities) {
  const auto reads_bytes = [&](const Graph& in, const Value& value) {
    return value.is<prim::Call>() && value.binding < 0 && !value.inputs.empty() &&
           !path_to_bytes(in, value.inputs[0]).empty() &&
           capabilities.reading_of(native_request(in, value)) != Capabilities::Reading::dense;
  };
  if (std::ranges::none_of(graph.values, [&](const Value& value) { return reads_bytes(graph, value); })) return graph;
  return eliminate_dead_code(rewrite(std::move(graph), [&](Graph& into, Value&& value, int) {
    if (!reads_bytes(into, value)) return into.append(std::move(value));
    List<int> path = path_to_bytes(into, value.inputs[0]);
    int bytes = into[path.back()].inputs[0];
    for (path.pop_back(); !path.empty(); path.pop_back()) {
      const Value& view = into[path.back()];
      bytes = into.append({view.op, {view.type.shape, DType::u8}, {bytes}, view.binding});
    }
    value.inputs[0] = bytes;
    return into.append(std::move(value));
  }));
}

}  // namespace weft::plan

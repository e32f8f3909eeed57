#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

constexpr int fewest_packed_readers = 4;
// With fewer rows a product reads the matrix where it lies, and with more its own packing hardly shows.
constexpr std::int64_t fewest_packing_rows = 4, most_packing_rows = 256;

constexpr std::int64_t fewest_packed_elements = 4096;

bool gains_from_panels(const Graph& graph, const Value& value, std::int64_t panel_bytes) {
  const Shape& shape = value.type.shape;
  return value.is<prim::Matmul>() && shape.size() == 2 && shape[0] >= fewest_packing_rows &&
         shape[0] <= most_packing_rows && shape[1] * detail::size_of(value.type.dtype) >= panel_bytes &&
         graph[value.inputs[1]].numel() >= fewest_packed_elements;
}

bool is_shared_by_turns(const Graph& graph, int id) {
  while (detail::is_view(graph[id].op)) id = graph[id].inputs[0];
  const auto* input = graph[id].as<prim::Input>();
  return input != nullptr && input->role == prim::Input::Role::shared;
}

int append_panels(Graph& graph, int matrix, std::int64_t panel_bytes) {
  const auto [shape, dtype] = graph[matrix].type;
  const std::int64_t width = panel_bytes / detail::size_of(dtype), panels = detail::divide_up(shape[1], width);
  if (const TensorType padded = {{shape[0], panels * width}, dtype}; padded.shape != shape) {
    matrix = graph.append(
        {prim::Pad{{0, 0}, {1, 1}, false}, padded, {graph.append({prim::Scalar{0, true}, padded}), matrix}});
  }
  const int cut = graph.append({prim::Reshape{}, {{shape[0], panels, width}, dtype}, {matrix}});
  return graph.append({prim::Permute{{1, 0, 2}}, {{panels, shape[0], width}, dtype}, {cut}});
}

}  // namespace

Graph pack_weights(Graph graph, std::int64_t panel_bytes) {
  List<int> readers(graph.values.size()), weight_of(graph.values.size(), -1);
  for (int id = 0; id < graph.size(); ++id) {
    if (gains_from_panels(graph, graph[id], panel_bytes)) {
      const int weight = weight_of[id] = graph[id].inputs[1];
      readers[weight] += is_shared_by_turns(graph, weight) ? fewest_packed_readers : 1;
    }
  }
  if (std::ranges::none_of(readers, [](int count) { return count >= fewest_packed_readers; })) return graph;
  List<int> panels(graph.values.size(), -1);
  return rewrite(std::move(graph), [&](Graph& into, Value&& value, int id) {
    if (const int weight = weight_of[id]; weight >= 0 && readers[weight] >= fewest_packed_readers) {
      if (panels[weight] < 0) panels[weight] = append_panels(into, value.inputs[1], panel_bytes);
      value.op = prim::Matmul{.takes_panels = true};
      value.inputs[1] = panels[weight];
    }
    return into.append(std::move(value));
  });
}

}  // namespace weft::plan

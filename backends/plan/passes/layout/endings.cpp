#include "backends/plan/passes/layout/endings.hpp"

#include <cmath>

namespace weft::plan {
namespace {

bool has_opcode(const Value& value, detail::Opcode opcode) {
  const auto* map = value.as<prim::Map>();
  return map != nullptr && map->opcode == opcode;
}

bool is_per_filter(const Graph& graph, int id) {
  if (!graph[id].is<prim::Broadcast>()) return graph[id].is<prim::Scalar>();
  const Value& source = graph[graph[id].inputs[0]];
  return source.numel() == source.type.shape[1];
}

// Only the reciprocal of a root cannot overflow.
bool is_root(const Graph& graph, int id) {
  return graph[id].is<prim::Broadcast>() &&
         has_opcode(graph[graph.unshaped(graph[id].inputs[0])], detail::Opcode::sqrt);
}

/// Adds `reader`, which reads the ending's last value, if it fits after what the ending has.
bool extend(const Graph& graph, Ending& ending, int last, const Value& reader) {
  using enum detail::Opcode;
  const auto fill = [](int& place, int value) { return place = value, true; };
  if (ending.low >= 0 || !reader.is<prim::Map>() || reader.inputs.size() < 2) return false;
  const bool is_first = reader.inputs[0] == last;
  const int other = reader.inputs[is_first ? 1 : 0];
  if (has_opcode(reader, clamp) && is_first && is_per_filter(graph, other) && is_per_filter(graph, reader.inputs[2]))
    return fill(ending.low, other) && fill(ending.high, reader.inputs[2]);
  if (ending.residual >= 0) return false;
  if (!is_per_filter(graph, other)) return has_opcode(reader, add) && fill(ending.residual, other);
  if (ending.shift >= 0) return false;
  if (ending.scale < 0 && has_opcode(reader, multiply)) return fill(ending.scale, other);
  if (ending.scale >= 0 || ending.root >= 0) return has_opcode(reader, add) && fill(ending.shift, other);
  if (has_opcode(reader, divide) && is_first && is_root(graph, other)) return fill(ending.root, other);
  Ending::Offset& offset = ending.offsets[ending.offsets[0].value < 0 ? 0 : 1];
  if (offset.value >= 0 || !(has_opcode(reader, add) || (has_opcode(reader, subtract) && is_first))) return false;
  offset = {other, has_opcode(reader, subtract)};
  return true;
}

/// The bound, if `reader` is select(x <= bound, bound, x), as relu is.
int floor_of(const Graph& graph, int x, const Value& reader, const List<int>& readers) {
  if (!has_opcode(reader, detail::Opcode::select) || reader.inputs[2] != x) return -1;
  const Value& test = graph[reader.inputs[0]];
  const bool is_floor =
      has_opcode(test, detail::Opcode::less_equal) && test.inputs[0] == x && test.inputs[1] == reader.inputs[1];
  const bool is_constant = graph[reader.inputs[1]].is<prim::Scalar>() && graph[reader.inputs[1]].binding < 0;
  return is_floor && is_constant && readers[x] == 2 && readers[reader.inputs[0]] == 1 ? reader.inputs[1] : -1;
}

}  // namespace

List<Ending> find_endings(const Graph& graph, const std::vector<bool>& is_conv) {
  const List<int> readers = graph.reader_counts();
  List<Ending> endings(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    if (is_conv[id]) endings[id].conv = id;
    for (const int input : graph[id].inputs) {
      Ending ending = endings[input];
      if (ending.conv < 0 || endings[id].conv >= 0) continue;
      if (const int bound = ending.low < 0 ? floor_of(graph, input, graph[id], readers) : -1; bound >= 0) {
        ending.low = bound;
      } else if (readers[input] > 1 || !extend(graph, ending, input, graph[id])) {
        continue;
      }
      endings[id] = ending;
      endings[input] = {};
    }
  }
  return endings;
}

int append_terms(Graph& graph, const Ending& ending, const List<int>& new_ids) {
  using enum detail::Opcode;
  const std::int64_t filters = graph[new_ids[ending.conv]].type.shape[1];
  const TensorType row = {{1, filters}, DType::f32};
  const auto term = [&](int old_id, double otherwise) {
    if (old_id < 0) return graph.append({prim::Scalar{std::bit_cast<detail::Word>(otherwise), true}, row});
    const Value value = graph[new_ids[old_id]];
    if (value.is<prim::Scalar>()) return graph.append({value.op, row, {}, value.binding});
    const int source = graph.append({prim::Reshape{}, {{1, graph[value.inputs[0]].numel()}, DType::f32}, value.inputs});
    return graph[source].type == row ? source : graph.append({prim::Broadcast{}, row, {source}});
  };
  const auto map = [&](detail::Opcode opcode, Few<int, 3> inputs) {
    return graph.append(
        {prim::Map{opcode}, {row.shape, opcode == not_equal ? DType::boolean : row.dtype}, std::move(inputs)});
  };
  int centre = term(-1, 0), scale = term(ending.scale, 1), shift = term(ending.shift, 0);
  for (const auto& [offset, is_subtracted] : ending.offsets) {
    if (offset >= 0) centre = map(is_subtracted ? add : subtract, {centre, term(offset, 0)});
  }
  if (ending.root >= 0) scale = map(divide, {scale, term(ending.root, 1)});
  const int low = term(ending.low, -HUGE_VAL), high = term(ending.high, HUGE_VAL);
  if (ending.high >= 0) {
    // The kernel would overlook a bound that is NaN.
    const int probe = map(clamp, {term(-1, 0), low, high});
    shift = map(select, {map(not_equal, {probe, probe}), probe, shift});
  }
  return graph.append(
      {prim::Concat{0, {0, 1, 2, 3, 4, 5}}, {{5, filters}, DType::f32}, {centre, scale, shift, low, high}});
}

}  // namespace weft::plan

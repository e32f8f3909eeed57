// Which columns of the scores need not be computed. A mask may be any tensor, so its spans are found when the plan
// runs.
//
// The proof takes 0 times anything for 0. So a NaN or an infinity at a hidden place may or may not spread.
#include <cmath>
#include <map>

#include "backends/plan/passes/scores/scores.hpp"

namespace weft::plan {
namespace {

/// What a value is at a hidden place. False counts as zero.
enum class Hidden : std::uint8_t { unknown, zero, minus_infinity };

constexpr Word minus_infinity_word = std::bit_cast<Word>(-HUGE_VAL);

Hidden of_constant(const Value& value) {
  const auto* scalar = value.as<prim::Scalar>();
  if (scalar == nullptr || value.binding >= 0) return Hidden::unknown;
  if (scalar->value == minus_infinity_word && detail::is_floating(value.type.dtype)) return Hidden::minus_infinity;
  return scalar->value == 0 ? Hidden::zero : Hidden::unknown;
}

Hidden of_map(const Graph& graph, const Value& value, const std::array<Hidden, 3>& in) {
  using enum Hidden;
  const auto zero_if = [](bool holds) { return holds ? zero : unknown; };
  const auto is = [&](auto... opcodes) { return (... || (value.as<prim::Map>()->opcode == opcodes)); };
  const Value& second = graph[value.inputs.back()];
  const bool multiplies = is(Opcode::multiply, Opcode::chain_multiply, Opcode::absorbing_multiply);
  const bool divides = is(Opcode::divide, Opcode::chain_divide), is_cast = is(Opcode::cast);
  if (is(Opcode::select)) return in[1] == in[2] ? in[1] : unknown;
  if (in[0] == minus_infinity) {
    if (is(Opcode::add, Opcode::subtract) || ((multiplies || divides) && second.is<prim::Scalar>()))
      return minus_infinity;
    if (is_cast && detail::is_floating(value.type.dtype)) return minus_infinity;
    // The gradient of a maximum asks whether a score is that, or is NaN.
    const bool is_maximum =
        is(Opcode::equal) && second.is<prim::Broadcast>() && graph[second.inputs[0]].is<prim::Reduce>();
    if (is(Opcode::exp) || is_maximum || (is(Opcode::not_equal) && in[1] == minus_infinity)) return zero;
  }
  if (in[1] == minus_infinity && is(Opcode::add)) return minus_infinity;
  if (multiplies) return zero_if(in[0] == zero || in[1] == zero);
  if (divides || is_cast || is(Opcode::negate)) return zero_if(in[0] == zero);
  return zero_if(is(Opcode::add, Opcode::subtract, Opcode::logical_or) && in[0] == zero && in[1] == zero);
}

bool adds_nothing(const Graph& graph, const List<int>& members, const List<int>& readers, int masked) {
  std::map<int, Hidden> known;
  const auto of = [&](int id) { return known.contains(id) ? known[id] : of_constant(graph[id]); };
  for (const int id : members) {
    const Value& value = graph[id];
    std::array<Hidden, 3> in = {};
    std::ranges::transform(value.inputs, in.begin(), of);
    if (const auto* reduce = value.as<prim::Reduce>()) {
      const bool is_identity = reduce->reduction == Reduction::max
                                   ? in[0] == Hidden::minus_infinity
                                   : reduce->reduction == Reduction::sum && in[0] == Hidden::zero;
      if (!is_identity) return false;
    }
    if (value.is<prim::Map>()) known[id] = id == masked ? Hidden::minus_infinity : of_map(graph, value, in);
    if (value.is<prim::Reshape, prim::Permute>()) known[id] = in[0];
  }
  return std::ranges::all_of(readers, [&](int id) {
    return std::ranges::any_of(graph[id].inputs, [&](int input) { return known[input] == Hidden::zero; });
  });
}

int unbroadcast(const Graph& graph, int id) {
  while (graph[id].is<prim::Broadcast>()) id = graph[id].inputs[0];
  return id;
}

std::optional<Hiding> as_hiding(const Graph& graph, int id, const auto& is_member) {
  using enum Hiding::Where;
  const Value& value = graph[id];
  const auto* map = value.as<prim::Map>();
  if (map != nullptr && map->opcode == Opcode::select) {
    if (of_constant(graph[value.inputs[1]]) == Hidden::minus_infinity)
      return Hiding{value.inputs[0], unbroadcast(graph, value.inputs[0]), is_true};
    if (of_constant(graph[value.inputs[2]]) == Hidden::minus_infinity)
      return Hiding{value.inputs[0], unbroadcast(graph, value.inputs[0]), is_false};
  }
  if (map == nullptr || map->opcode != Opcode::add) return {};
  const int penalty = value.inputs[is_member(value.inputs[0]) ? 1 : 0];
  return Hiding{penalty, unbroadcast(graph, penalty), is_minus_infinity};
}

}  // namespace

List<Hiding> find_hidings(const Graph& graph, const List<int>& members, const List<int>& readers) {
  const auto is_member = [&](int id) { return std::ranges::binary_search(members, id); };
  List<Hiding> hidings;
  for (const int id : members) {
    const std::optional<Hiding> hiding = as_hiding(graph, id, is_member);
    if (!hiding || is_member(hiding->stretched)) continue;
    const Value& mask = graph[hiding->mask];
    if (!mask.is<prim::Scalar>() && mask.type.shape[-1] > 1 && adds_nothing(graph, members, readers, id))
      hidings.push_back(*hiding);
  }
  return hidings;
}

std::array<int, 2> append_spans(Graph& graph, const Scores& scores, const List<Hiding>& hidings) {
  const TensorType by_row = {scores.matrices * scores.rows, DType::i32};
  std::array<int, 2> spans = {-1, -1};
  for (const auto& [stretched, mask, where] : hidings) {
    const TensorType type = graph[mask].type, places = {type.shape, DType::i32};
    const int last = detail::rank_of(type.shape) - 1;
    const auto number = [&](Word word, const TensorType& of) { return graph.append({prim::Scalar{word, true}, of}); };
    int hides = mask;
    if (where == Hiding::Where::is_minus_infinity)
      hides = graph.append(
          {prim::Map{Opcode::equal}, {type.shape, DType::boolean}, {mask, number(minus_infinity_word, type)}});
    int columns = graph.append({prim::Iota{}, {scores.columns, DType::i32}});
    columns = graph.append({prim::Reshape{},
                            {detail::with_size(detail::filled(last + 1, 1), last, scores.columns), DType::i32},
                            {columns}});
    columns = graph.append({prim::Broadcast{}, places, {columns}});
    for (const int end : {0, 1}) {
      const int none = number(end == 0 ? scores.columns : -1, places);
      const bool is_inverse = where == Hiding::Where::is_false;
      int bound = graph.append(
          {prim::Map{Opcode::select}, places, {hides, is_inverse ? columns : none, is_inverse ? none : columns}});
      bound = graph.append({prim::Reduce{end == 0 ? Reduction::min : Reduction::max},
                            {detail::with_size(type.shape, last, 1), DType::i32},
                            {bound}});
      bound = graph.append(
          {prim::Broadcast{}, {detail::with_size(graph[stretched].type.shape, last, 1), DType::i32}, {bound}});
      bound = graph.append({prim::Reshape{}, by_row, {bound}});
      spans[end] =
          spans[end] < 0
              ? bound
              : graph.append({prim::Map{end == 0 ? Opcode::maximum : Opcode::minimum}, by_row, {spans[end], bound}});
    }
  }
  return spans;
}

}  // namespace weft::plan

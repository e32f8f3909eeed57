#include "backends/plan/passes/scores/scores.hpp"

namespace weft::plan {
namespace {

using detail::rank_of;
using std::int64_t;

/// Smaller scores are in the first-level cache anyway, and their rows would not fill vectors.
constexpr int64_t shortest_side = 16, fewest_scores = 2048;
/// Of the products that make scores. With a longer inner side, making them twice costs more than storing them.
constexpr int64_t most_features = 256;

bool reduces_rows(const Graph& graph, const Value& value) {
  if (!value.is<prim::Reduce>() || value.type.shape.empty()) return false;
  const Shape& shape = graph[value.inputs[0]].type.shape;
  return shape[-1] > 1 && value.type.shape == detail::with_size(shape, rank_of(shape) - 1, 1);
}

bool swaps_last_axes(const Value& value) {
  const auto* permute = value.as<prim::Permute>();
  const int rank = rank_of(value.type.shape);
  if (permute == nullptr || rank < 2 || permute->axes[-1] != rank - 2) return false;
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (permute->axes[axis] != axis) return false;
  }
  return true;
}

/// Whether each row of the value is made from the same row of its inputs.
bool keeps_rows(const Graph& graph, const Value& value) {
  if (value.is<prim::Map>() || reduces_rows(graph, value)) return true;
  if (!value.is<prim::Reshape, prim::Broadcast>() || value.type.shape.empty()) return false;
  const Value& input = graph[value.inputs[0]];
  if (input.type.shape.empty()) return false;
  return value.numel() * input.type.shape[-1] == input.numel() * value.type.shape[-1];
}

bool can_make_scores(const Graph& graph, const Value& value) {
  if (!value.is<prim::Matmul>()) return false;
  const Shape& shape = value.type.shape;
  return std::min(shape[-2], shape[-1]) >= shortest_side && value.numel() >= fewest_scores &&
         graph[value.inputs[0]].type.shape[-1] <= std::min(most_features, 8 * shape[-1]);
}

class ScoreFinder {
 public:
  ScoreFinder(const Graph& graph, std::vector<bool> is_from_product)
      : graph_(graph),
        is_from_product_(std::move(is_from_product)),
        readers_(graph.values.size()),
        is_taken_(graph.values.size()),
        is_output_(graph.values.size()) {
    for (int id = 0; id < graph.size(); ++id) {
      for (const int input : graph[id].inputs) readers_[input].push_back(id);
    }
    for (const int output : graph.outputs) is_output_[output] = true;
  }

  std::optional<Scores> around(int seed) {
    if (is_taken_[seed]) return {};
    Scores scores = {0, 0, graph_[graph_[seed].inputs[0]].type.shape[-1], {seed}};
    is_taken_[seed] = true;
    List<int> met;
    const auto add = [&](int id) {
      met.push_back(id);
      if (!is_taken_[id]) scores.members.push_back(id);
      is_taken_[id] = true;
    };
    for (std::size_t i = 0; i < scores.members.size(); ++i) {
      const int id = scores.members[i];
      const Value& value = graph_[id];
      if (is_output_[id]) return {};
      for (const int input : value.inputs) {
        if (is_from_product_[input] && !value.is<prim::Matmul>()) add(input);
      }
      for (const int reader : readers_[id]) {
        const Value& next = graph_[reader];
        if (next.is<prim::Matmul>()) {
          scores.readers.push_back(reader);
        } else if (!value.is<prim::Permute>() && (keeps_rows(graph_, next) || swaps_last_axes(next))) {
          add(reader);
        } else {
          return {};
        }
      }
    }
    std::ranges::sort(scores.members);
    std::ranges::sort(scores.readers);
    if (!std::ranges::all_of(met, [&](int id) { return scores.has(id); }) || !take_sizes(scores)) return {};
    for (const int reader : scores.readers) {
      if (is_taken_[reader]) return {};
      is_taken_[reader] = true;
    }
    return scores;
  }

 private:
  /// Returns whether all members and readers agree on them.
  bool take_sizes(Scores& scores) const {
    const Value& first = graph_[scores.members[0]];
    scores.rows = first.type.shape[-2];
    scores.matrices = first.numel() / (scores.rows * first.type.shape[-1]);
    const int64_t all_rows = scores.matrices * scores.rows;
    const auto has_whole_matrices = [&](const Value& value) {
      const Shape& shape = (value.is<prim::Permute>() ? graph_[value.inputs[0]] : value).type.shape;
      return value.numel() == all_rows * scores.columns && shape[-2] == scores.rows && shape[-1] == scores.columns;
    };
    const auto fits = [&](int id) {
      const Value& value = graph_[id];
      if (value.is<prim::Matmul, prim::Permute>()) return has_whole_matrices(value);
      const int64_t columns = value.type.shape[-1];
      return (columns == 1 || columns == scores.columns) && value.numel() == all_rows * columns;
    };
    const auto reads_matrices = [&](int id) {
      return std::ranges::all_of(graph_[id].inputs,
                                 [&](int input) { return !scores.has(input) || has_whole_matrices(graph_[input]); });
    };
    return !scores.readers.empty() && std::ranges::all_of(scores.members, fits) &&
           std::ranges::all_of(scores.readers, reads_matrices);
  }

  const Graph& graph_;
  std::vector<bool> is_from_product_;
  List<Few<int, 2>> readers_;
  std::vector<bool> is_taken_, is_output_;
};

}  // namespace

List<Scores> find_scores(const Graph& graph) {
  std::vector<bool> is_from_product(graph.values.size());
  List<int> seeds;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const bool follows = std::ranges::any_of(value.inputs, [&](int input) -> bool { return is_from_product[input]; });
    is_from_product[id] = can_make_scores(graph, value) || (follows && keeps_rows(graph, value));
    const auto* reduce = value.as<prim::Reduce>();
    if (is_from_product[id] && reduce != nullptr && reduce->reduction == Reduction::max) seeds.push_back(id);
  }
  if (seeds.empty()) return {};
  ScoreFinder finder(graph, std::move(is_from_product));
  List<Scores> all;
  for (const int seed : seeds) {
    if (std::optional<Scores> scores = finder.around(seed)) all.push_back(*std::move(scores));
  }
  return all;
}

}  // namespace weft::plan

// A value that moves becomes permute(op(permute(inputs))). Between two of them the permutes cancel.
#include "backends/plan/passes/fusion/access.hpp"
#include "backends/plan/passes/layout/endings.hpp"
#include "backends/plan/passes/passes.hpp"
#include "ops/windows/definitions.hpp"
#include "ops/windows/separable.hpp"

namespace weft::plan {
namespace {

using detail::channels_to_back;
using detail::channels_to_front;
using detail::Convolution;
using detail::rank_of;
using std::int64_t;

/// Channels that fill the widest vector.
constexpr int64_t vector_channels = 16;
/// A picture's colours, or a few classes: layers at the ends of a network, which do little of its work.
constexpr int64_t most_outer_channels = 4;

template <class Kind>
const Kind* definition_of(const Value& value) {
  const auto* call = value.as<prim::Call>();
  return call != nullptr ? dynamic_cast<const Kind*>(call->definition.get()) : nullptr;
}

/// Programs are fast only on whole vectors of channels. In inference there are few of them.
bool fills_vectors(const Graph& graph, int64_t channels) {
  return channels >= vector_channels && (channels % vector_channels == 0 || !graph.has_gradients);
}

/// For a convolution, or one of its gradients.
bool suits_channels_last(const Graph& graph, const Value& value) {
  const Convolution& conv = *definition_of<Convolution>(value);
  const Shape& weight = graph[value.inputs[1]].type.shape;
  const int64_t filters = weight[0], channels = weight[1];
  // The kernel copies all that a box of windows spans.
  static constexpr int64_t longest_stride = 4, longest_reach = 64;
  const auto is_compact = [](const detail::WindowAxis& axis) {
    return (axis.stride <= std::max(longest_stride, axis.window)) && axis.dilation <= longest_reach / axis.window;
  };
  if (value.type.dtype != DType::f32 || !std::ranges::all_of(conv.windows.axes, is_compact)) return false;
  if (conv.groups > 1)
    return conv.groups == filters && channels == 1 && fills_vectors(graph, filters) && !graph.has_gradients;
  if (fills_vectors(graph, filters))
    return fills_vectors(graph, channels) || channels <= most_outer_channels || !graph.has_gradients;
  return fills_vectors(graph, channels) && filters <= most_outer_channels &&
         conv.windows.total(&detail::WindowAxis::window) == 1;
}

/// Whether it can have its channels last, if an input has.
bool follows_inputs(const Graph& graph, const Value& value) {
  if (rank_of(value.type.shape) < 3 || !fills_vectors(graph, value.type.shape[1])) return false;
  if (const auto* filter = definition_of<detail::Separable>(value)) return filter->layout == Layout::channels_first;
  if (definition_of<detail::MaxPool>(value) != nullptr) return value.type.dtype == DType::f32;
  return value.is<prim::Map, prim::Barrier, prim::Concat, prim::Reduce, prim::Slice>();
}

/// The convolutions that move: those that another feeds, or that feed another. Empty if there are none.
std::vector<bool> choose_convolutions(const Graph& graph) {
  std::vector<bool> suits(graph.values.size()), is_fed(suits), feeds(suits), moves(suits);
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const bool is_conv = definition_of<Convolution>(value) != nullptr;
    suits[id] = is_conv && suits_channels_last(graph, value);
    // In training, what passes between the two layouts would be transposed several times over.
    if (is_conv && !suits[id] && graph.has_gradients) return {};
    if (!suits[id] && !follows_inputs(graph, value)) continue;
    is_fed[id] = std::ranges::any_of(value.inputs, [&](int input) { return suits[input] || is_fed[input]; });
  }
  bool has_layers = false;
  for (int id = graph.size() - 1; id >= 0; --id) {
    moves[id] = suits[id] && (is_fed[id] || feeds[id]);
    has_layers |= moves[id] && is_fed[id] && graph[id].as<prim::Call>()->wrt.empty();
    if (!suits[id] && !(feeds[id] && is_fed[id])) continue;
    for (const int input : graph[id].inputs) feeds[input] = true;
  }
  return has_layers ? moves : std::vector<bool>();
}

int append_permuted(Graph& graph, int id, Axes (*axes_for)(int rank)) {
  const auto [shape, dtype] = graph[id].type;
  const Axes axes = axes_for(rank_of(shape));
  return graph.append({prim::Permute{axes}, {permuted(shape, axes), dtype}, {id}});
}

template <class Kind>
Kind* copy_definition(Value& value) {
  const Kind* known = definition_of<Kind>(value);
  if (known == nullptr) return nullptr;
  const auto copy = std::make_shared<Kind>(*known);
  copy->layout = Layout::channels_last;
  std::get<prim::Call>(value.op).definition = copy;
  return copy.get();
}

int append_moved(Graph& graph, Value value) {
  const int rank = rank_of(value.type.shape);
  Convolution* const conv = copy_definition<Convolution>(value);
  if (conv != nullptr) conv->keeps_weight = !graph.has_gradients;
  copy_definition<detail::MaxPool>(value);
  copy_definition<detail::Separable>(value);
  if (auto* concat = std::get_if<prim::Concat>(&value.op))
    concat->axis = static_cast<int>(channels_to_front(rank)[concat->axis]);
  for (std::size_t i = 0; i < value.inputs.size(); ++i) {
    const bool is_image = conv == nullptr || (i != 1 && rank_of(graph[value.inputs[i]].type.shape) == rank);
    if (is_image) value.inputs[i] = append_permuted(graph, value.inputs[i], channels_to_back);
  }
  if (conv != nullptr && value.as<prim::Call>()->wrt == List<int>{1}) return graph.append(std::move(value));
  value.type.shape = permuted(value.type.shape, channels_to_back(rank));
  return append_permuted(graph, graph.append(std::move(value)), channels_to_front);
}

}  // namespace

Graph keep_channels_last(Graph graph) {
  const auto is_conv = [](const Value& value) { return definition_of<Convolution>(value) != nullptr; };
  if (std::ranges::count_if(graph.values, is_conv) < 2) return graph;
  graph = tidied_graph(std::move(graph));
  graph.has_gradients |= std::ranges::any_of(
      graph.values, [&](const Value& value) { return is_conv(value) && !value.as<prim::Call>()->wrt.empty(); });
  const std::vector<bool> moves = choose_convolutions(graph);
  if (moves.empty()) return graph;

  std::vector<bool> is_forward(moves), is_last(moves.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    is_forward[id] = moves[id] && value.as<prim::Call>()->wrt.empty();
    const bool is_fed = std::ranges::any_of(value.inputs, [&](int input) -> bool { return is_last[input]; });
    is_last[id] = moves[id] ? value.as<prim::Call>()->wrt != List<int>{1} : is_fed && follows_inputs(graph, value);
  }
  const List<Ending> endings = find_endings(graph, is_forward);
  List<int> new_ids(graph.values.size());
  List<std::pair<int, int>> merged;  // Each convolution that has its ending, and its own source.
  Graph moved = rewrite(std::move(graph), [&](Graph& into, Value&& value, int id) {
    if (const Ending& ending = endings[id]; ending.conv >= 0) {
      if (ending.conv == id) return new_ids[id] = append_moved(into, std::move(value));
      Value conv = into[new_ids[ending.conv]];
      const int source = conv.source;
      conv.inputs.push_back(append_terms(into, ending, new_ids));
      if (ending.residual >= 0) conv.inputs.push_back(new_ids[ending.residual]);
      new_ids[id] = append_moved(into, std::move(conv));
      merged.push_back({into[new_ids[id]].inputs[0], source});
      return new_ids[id];
    }
    // A slice's offsets are bound to its axes, and as a view it need not move.
    const bool is_moved = (moves[id] || is_last[id]) && !is_forward[id] && !value.is<prim::Slice>();
    return new_ids[id] = is_moved ? append_moved(into, std::move(value)) : into.append(std::move(value));
  });
  for (const auto& [id, source] : merged) moved.values[id].source = source;
  return tidied_graph(std::move(moved));
}

}  // namespace weft::plan

#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

using detail::rank_of;

namespace {

bool keeps_order(const Value& permute) {
  std::int64_t last = -1;
  for (int axis = 0; axis < rank_of(permute.type.shape); ++axis) {
    if (permute.type.shape[axis] == 1) continue;
    const std::int64_t source = permute.as<prim::Permute>()->axes[axis];
    if (source < last) return false;
    last = source;
  }
  return true;
}

class Simplifier {
 public:
  /// `readers` is how often the value is read, which decides whether a reader may take it apart.
  int add(Graph& graph, Value&& value, int readers) {
    graph_ = &graph;
    const auto inputs = value.inputs;
    const int id = simplified(std::move(value));
    // A value that gives way to its input is no reader of it any more.
    readers_[id] += readers - static_cast<int>(std::ranges::count(inputs, id));
    return id;
  }

 private:
  const Value& at(int id) const { return (*graph_)[id]; }

  int append(Value&& value) {
    readers_.push_back(0);
    return graph_->append(std::move(value));
  }

  bool is_one(int id) const {
    const auto* scalar = at(id).as<prim::Scalar>();
    const Word one = detail::is_floating(at(id).type.dtype) ? std::bit_cast<Word>(1.0) : 1;
    return scalar != nullptr && at(id).binding < 0 && scalar->value == one;
  }

  // Each rule makes the value smaller or pushes it one step towards the inputs of a sum or a product, which are
  // left as they are, so the recursion is shallow.
  int simplified(Value&& value) {
    if (detail::is_view(value.op)) return simplified_view(std::move(value));
    if (const auto* map = value.as<prim::Map>()) {
      const bool is_product = map->opcode == Opcode::multiply || map->opcode == Opcode::chain_multiply ||
                              map->opcode == Opcode::absorbing_multiply;
      if (is_product && is_one(value.inputs[0])) return value.inputs[1];
      if (is_product && is_one(value.inputs[1])) return value.inputs[0];
      if (map->may_regroup && are_like_sums(value.inputs)) return as_one_sum(std::move(value));
    }
    return append(std::move(value));
  }

  int simplified_view(Value&& view) {
    const int source = view.inputs[0];
    const Value& input = at(source);
    if (input.is<prim::Scalar>()) return append({input.op, view.type, {}, input.binding});
    if (view.is<prim::Permute>() && keeps_order(view)) view.op = prim::Reshape{};
    if (view.is<prim::Reshape>()) {
      view.inputs[0] = graph_->unshaped(source);
      if (at(view.inputs[0]).type == view.type) return view.inputs[0];
    } else if (const auto* outer = view.as<prim::Permute>()) {
      if (const auto* inner = input.as<prim::Permute>()) {
        Axes axes;
        for (const std::int64_t axis : outer->axes) axes = detail::appended(axes, inner->axes[axis]);
        return simplified({prim::Permute{axes}, view.type, input.inputs});
      }
      // (a b)^T = b^T a^T, and a product takes transposed operands for free.
      if (input.is<prim::Matmul>() && readers_[source] == 1 && outer->axes == Axes{1, 0}) {
        const auto factors = input.inputs;
        return append({*input.as<prim::Matmul>(), view.type, {transposed(factors[1]), transposed(factors[0])}});
      }
    }
    return append(std::move(view));
  }

  int transposed(int matrix) {
    const auto [shape, dtype] = at(matrix).type;
    if (at(matrix).is<prim::Permute>()) return at(matrix).inputs[0];
    return append({prim::Permute{{1, 0}}, {{shape[1], shape[0]}, dtype}, {matrix}});
  }

  // A value that is broadcast several times gets a sum for each as its gradient. One sum needs one buffer.
  bool are_like_sums(std::span<const int> inputs) const {
    return std::ranges::all_of(inputs, [&](int input) {
      const auto* reduce = at(input).as<prim::Reduce>();
      return reduce != nullptr && reduce->may_regroup && readers_[input] == 1 &&
             at(at(input).inputs[0]).type == at(at(inputs[0]).inputs[0]).type;
    });
  }

  int as_one_sum(Value&& map) {
    const TensorType type = map.type;
    for (int& input : map.inputs) input = at(input).inputs[0];
    map.type = at(map.inputs[0]).type;
    return append({prim::Reduce{Reduction::sum, true}, type, {append(std::move(map))}});
  }

  Graph* graph_ = nullptr;
  List<int> readers_;
};

}  // namespace

Graph simplify(Graph graph) {
  const List<int> readers = graph.reader_counts();
  Simplifier simplifier;
  return rewrite(std::move(graph), [&](Graph& into, Value&& value, int id) {
    return simplifier.add(into, std::move(value), readers[id]);
  });
}

}  // namespace weft::plan

#include <unordered_map>

#include "backends/plan/passes.hpp"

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

class Merger {
 public:
  /// `readers` is how often the value is read, which decides whether a reader may take it apart.
  int add(Graph& graph, Value value, int readers) {
    graph_ = &graph;
    const int id = simplified(std::move(value));
    readers_[id] += readers;
    return id;
  }

 private:
  const Value& at(int id) const { return (*graph_)[id]; }

  int interned(Value value) {
    Key key;
    key.reserve(16);
    add_to_key(key, value.op, value.binding >= 0);
    key.add(value.binding, value.type.dtype, value.type.shape);
    for (const int input : value.inputs) key.add(input);
    const auto [entry, is_new] = ids_.try_emplace(std::move(key), graph_->size());
    if (is_new) append(std::move(value));
    return entry->second;
  }

  int append(Value value) {
    readers_.push_back(0);
    return graph_->append(std::move(value));
  }
  int uninitialised(const TensorType& type) { return append({prim::Input{}, type}); }
  int zeros(const TensorType& type) { return interned({prim::Scalar{0, true}, type}); }

  bool is_one(int id) const {
    const auto* scalar = at(id).as<prim::Scalar>();
    const Word one = detail::is_floating(at(id).type.dtype) ? std::bit_cast<Word>(1.0) : 1;
    return scalar != nullptr && at(id).binding < 0 && scalar->value == one;
  }

  // Each rule makes the value smaller or pushes it one step towards the inputs of a sum or a product, which are
  // left as they are, so the recursion is shallow.
  int simplified(Value value) {
    if (value.numel() == 0) return uninitialised(value.type);
    if (const auto* concat = value.as<prim::Concat>()) return as_pads(*concat, value);
    if (!value.inputs.empty() && at(value.inputs.back()).numel() == 0) {
      return value.is<prim::Pad, prim::ScatterAdd>() ? value.inputs[0] : zeros(value.type);
    }
    if (detail::is_view(value.op)) return simplified_view(std::move(value));
    if (const auto* map = value.as<prim::Map>()) {
      if (map->opcode == Opcode::multiply && is_one(value.inputs[0])) return value.inputs[1];
      if (map->opcode == Opcode::multiply && is_one(value.inputs[1])) return value.inputs[0];
      if (combines_sums(map->opcode, value.inputs)) return as_one_sum(std::move(value));
    }
    return interned(std::move(value));
  }

  int simplified_view(Value view) {
    const int source = view.inputs[0];
    const Value& input = at(source);
    if (input.is<prim::Scalar>()) return interned({input.op, view.type, {}, input.binding});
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
      if (input.is<prim::Matmul>() && readers_[source] == 1 && outer->axes == Axes{1, 0}) {
        const std::vector<int> factors = input.inputs;
        return interned({prim::Matmul{}, view.type, {transposed(factors[1]), transposed(factors[0])}});
      }
    }
    return interned(std::move(view));
  }

  int transposed(int matrix) {
    const auto [shape, dtype] = at(matrix).type;
    if (at(matrix).is<prim::Permute>()) return at(matrix).inputs[0];
    return interned({prim::Permute{{1, 0}}, {{shape[1], shape[0]}, dtype}, {matrix}});
  }

  // A value that is broadcast several times gets a sum for each as its gradient. One sum needs one buffer.
  bool combines_sums(Opcode opcode, const std::vector<int>& inputs) const {
    if (opcode != Opcode::add && opcode != Opcode::subtract && opcode != Opcode::negate) return false;
    return std::ranges::all_of(inputs, [&](int input) {
      const auto* reduce = at(input).as<prim::Reduce>();
      return reduce != nullptr && reduce->reduction == Reduction::sum && readers_[input] == 1 &&
             at(at(input).inputs[0]).type == at(at(inputs[0]).inputs[0]).type;
    });
  }

  int as_one_sum(Value map) {
    const TensorType type = map.type;
    for (int& input : map.inputs) input = at(input).inputs[0];
    map.type = at(map.inputs[0]).type;
    return interned({prim::Reduce{Reduction::sum}, type, {interned(std::move(map))}});
  }

  int as_pads(const prim::Concat& concat, const Value& value) {
    const std::size_t rank = value.type.shape.size();
    prim::Pad pad = {std::vector<std::int64_t>(rank, 0), std::vector<std::int64_t>(rank, 1), false};
    int whole = uninitialised(value.type);
    for (std::size_t i = 0; i < value.inputs.size(); ++i) {
      pad.start[concat.axis] = concat.starts[i];
      whole = simplified({pad, value.type, {whole, value.inputs[i]}});
    }
    return whole;
  }

  Graph* graph_ = nullptr;
  std::unordered_map<Key, int, KeyHash> ids_;
  std::vector<int> readers_;
};

}  // namespace

Graph merge(Graph graph) {
  const std::vector<int> readers = graph.reader_counts();
  Merger merger;
  return rewrite(std::move(graph),
                 [&](Graph& into, Value value, int id) { return merger.add(into, std::move(value), readers[id]); });
}

}  // namespace weft::plan

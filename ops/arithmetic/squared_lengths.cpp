#include "ops/arithmetic/squared_lengths.hpp"

#include <optional>

#include "ops/formula.hpp"

namespace weft::detail {
namespace {

/// From a length to its multiple, as in -0.5 * (length / sigma). The bound keeps long products cheap to build.
constexpr int most_steps = 4;

bool is_map(const Node& node, Opcode opcode) {
  const auto* map = std::get_if<prim::Map>(&node.op);
  return map != nullptr && map->opcode == opcode;
}

bool is_length(const Node& node) {
  const auto* call = std::get_if<prim::Call>(&node.op);
  if (call == nullptr) return is_map(node, Opcode::abs);
  return call->wrt.empty() && call->definition->as_custom() == nullptr && call->definition->name() == "norm";
}

/// How many of its first inputs the node is a multiple of.
int factors_in(const Node& node) {
  if (is_map(node, Opcode::multiply)) return 2;
  return is_map(node, Opcode::divide) || is_map(node, Opcode::negate) || is_map(node, Opcode::cast) ||
                 is_any_of<prim::Broadcast>(node.op)
             ? 1
             : 0;
}

struct Multiple {
  struct Step {
    Tensor result;
    Tensors inputs;
    int factor;
  };

  /// The same steps, from another length.
  Tensor of(const Tensor& other) const {
    Tensor x = reshaped(other, shape);
    for (auto [result, inputs, factor] : steps) {
      inputs[factor] = x;
      x = make_node(node_of(result).op, type_of(result), std::move(inputs));
    }
    return x;
  }

  Tensor length, vectors;
  Shape shape;  ///< Of the length, as the first step reads it.
  std::vector<Step> steps = {};
};

/// The caller holds graph_mutex().
std::optional<Multiple> as_multiple(const Tensor& x, int steps_left) {
  const Node& node = node_of(x);
  if (!node.is_tracked || node.inputs.empty()) return {};
  if (is_length(node)) return Multiple{x, node.inputs[0], x.shape()};
  if (steps_left == 0) return {};
  if (is_any_of<prim::Reshape>(node.op)) {
    std::optional<Multiple> found = as_multiple(node.inputs[0], steps_left - 1);
    if (!found || !found->steps.empty()) return {};
    found->shape = x.shape();
    return found;
  }
  for (int factor = 0; factor < factors_in(node); ++factor) {
    std::optional<Multiple> found = as_multiple(node.inputs[factor], steps_left - 1);
    if (!found) continue;
    found->steps.push_back({x, node.inputs.to_vector(), factor});
    return found;
  }
  return {};
}

}  // namespace

Tensor with_curvature_at_zero(Tensor product, const Tensor& a, const Tensor& b) {
  const auto may_be_multiple = [](const Node& node) {
    return node.is_tracked && (factors_in(node) > 0 || is_any_of<prim::Reshape>(node.op) || is_length(node));
  };
  if (!node_of(product).is_tracked || !may_be_multiple(node_of(a)) || !may_be_multiple(node_of(b))) return product;
  std::unique_lock lock(graph_mutex());
  const std::optional<Multiple> first = as_multiple(a, most_steps);
  const std::optional<Multiple> second = first ? as_multiple(b, most_steps) : std::nullopt;
  lock.unlock();
  if (!first || !second || &node_of(first->vectors) != &node_of(second->vectors) ||
      first->length.shape() != second->length.shape()) {
    return product;
  }
  const auto aligned = [&](const Shape& shape) { return joined(filled(product.rank() - rank_of(shape), 1), shape); };
  if (aligned(first->shape) != aligned(second->shape)) return product;

  const OpScope scope("square");
  // A 0 absorbs, in case the factors overflow.
  const Shape kept = first->length.shape();
  const Tensor squares = sum_to(absorbing_multiply(first->vectors, first->vectors), kept);
  const Tensor smooth = absorbing_multiply(first->of(squares), second->of(constant(1, squares.dtype(), kept)));
  return product + where(equal(reshaped(first->length, first->shape), 0), smooth, 0);
}

}  // namespace weft::detail

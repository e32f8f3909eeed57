#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

List<std::int64_t> listed(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace

Word to_word(double value, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      return std::bit_cast<Word>(static_cast<double>(static_cast<T>(value)));
    } else {
      return static_cast<Word>(convert<T>(value));
    }
  });
}

Word exact_word(PlainNumber value, DType dtype) {
  if (dtype != DType::i64 || value.error == 0 || value > std::numeric_limits<Word>::max())
    return to_word(value.rounded, dtype);
  // The largest integers round to 2^63, which only an unsigned type holds.
  const auto magnitude = static_cast<std::uint64_t>(std::abs(value.rounded));
  return static_cast<Word>((value.rounded < 0 ? -magnitude : magnitude) + value.error);
}

Tensor constant(double value, DType dtype, const Shape& shape) {
  return make_node(prim::Scalar{to_word(value, dtype), true}, {shape, dtype}, {}, false);
}

Tensor scalar(Word value, const TensorType& type) { return make_node(prim::Scalar{value, false}, type, {}, false); }

Tensor tracked_alias(const Tensor& x) { return make_node(prim::Reshape{}, type_of(x), {x}, true); }

Tensor distinct_from(const Tensor& input, Tensor result) {
  const Node& node = node_of(result);
  return node.is_tracked && &node == &node_of(input) ? make_node(prim::Reshape{}, node.type, {result})
                                                     : std::move(result);
}

Tensor as_dtype(const Tensor& x, DType dtype) {
  const TensorType& type = type_of("cast", x);
  return type.dtype == dtype ? x : make_node(prim::Map{Opcode::cast}, {type.shape, dtype}, {x});
}

Tensor as_floating(std::string_view op, const Tensor& x) { return as_dtype(x, floating(type_of(op, x).dtype)); }

Tensor reshaped(const Tensor& x, const Shape& shape) {
  const TensorType& type = type_of(x);
  return type.shape == shape ? x : make_node(prim::Reshape{}, {shape, type.dtype}, {x});
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  const Node& node = node_of(x);
  const Shape& from = node.type.shape;
  if (from == shape) return x;
  const TensorType type = {shape, node.type.dtype};
  if (std::holds_alternative<prim::Scalar>(node.op)) return make_node(node.op, type, {}, false);
  if (from.size() == shape.size()) return make_node(prim::Broadcast{}, type, {x});
  return broadcast_to(reshaped(x, joined(filled(rank_of(shape) - rank_of(from), 1), from)), shape);
}

Tensor map(std::string_view op, Opcode opcode, Inputs&& operands) {
  TensorType type = type_of(op, operands.end()[-1]);
  bool are_alike = true;
  for (const Tensor& operand : std::span(operands).first(operands.size() - 1)) {
    const Shape& shape = type_of(op, operand).shape;
    if (shape == type.shape) continue;
    are_alike = false;
    type.shape = broadcast_shapes(op, shape, type.shape);
  }
  if (!are_alike) {
    for (Tensor& operand : operands) operand = broadcast_to(operand, type.shape);
  }
  if (info_of(opcode).gives == Gives::boolean) type.dtype = DType::boolean;
  return make_node(prim::Map{opcode}, type, std::move(operands));
}

Tensor chain_multiply(const Tensor& cotangent, const Tensor& slope) {
  return map("grad", Opcode::chain_multiply, {cotangent, slope});
}
Tensor chain_divide(const Tensor& cotangent, const Tensor& divisor) {
  return map("grad", Opcode::chain_divide, {cotangent, divisor});
}
Tensor absorbing_multiply(const Tensor& a, const Tensor& b) { return map("grad", Opcode::absorbing_multiply, {a, b}); }

Tensor reduce(Reduction reduction, const Tensor& x, const Shape& shape) {
  const TensorType& type = type_of(x);
  return type.shape == shape ? x : make_node(prim::Reduce{reduction}, {shape, type.dtype}, {x});
}

Tensor sum_to(const Tensor& x, const Shape& shape) { return reduce(Reduction::sum, x, shape); }

Tensor window(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape) {
  return window(x, {listed(start), listed(step)}, shape);
}

Tensor place(const Tensor& base, const Tensor& x, const Shape& start, const Shape& step, bool accumulate) {
  return place(base, x, {listed(start), listed(step)}, accumulate);
}

Tensor window(const Tensor& x, prim::Slice where, const Shape& shape) {
  const TensorType& type = type_of(x);
  return type.shape == shape ? x : make_node(std::move(where), {shape, type.dtype}, {x});
}

Tensor place(const Tensor& base, const Tensor& x, prim::Slice where, bool accumulate) {
  return make_node(prim::Pad{std::move(where.start), std::move(where.step), accumulate}, type_of(base), {base, x});
}

Tensor take(const Tensor& source, int axis, const Tensor& index, const IndexCheck* check) {
  return make_node(prim::Gather{axis, check}, {type_of(index).shape, type_of(source).dtype}, {source, index});
}

Tensor add_at(const Tensor& base, int axis, const Tensor& index, const Tensor& values, const IndexCheck* check) {
  return make_node(prim::ScatterAdd{axis, check}, type_of(base), {base, index, values});
}

Tensor call(DefinitionPtr definition, Inputs&& inputs, const TensorType& type, Impl impl) {
  check_shape(definition->name(), type.shape);
  check_option(definition->name(), impl);
  return make_node(prim::Call{.definition = std::move(definition),
                              .impl = composes_every_call ? Impl::composed : impl,
                              .rounds = current_origin.rounds},
                   type, std::move(inputs));
}

}  // namespace weft::detail

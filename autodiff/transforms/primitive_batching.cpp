// Each primitive, for a batch on axis 0.
#include <utility>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/transforms/batching.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

List<std::int64_t> led_by(std::int64_t first, List<std::int64_t> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

struct BatchRules {
  const Node& node;
  const BatchedInputs& in;
  std::int64_t size;

  TensorType type() const { return {joined(size, node.type.shape), node.type.dtype}; }
  /// `op`, on inputs that all have the batch axis.
  Tensor made(Primitive op) const {
    Tensors inputs;
    for (const Batched& input : in) inputs.push_back(input.spread(size));
    return make_node(std::move(op), type(), std::move(inputs));
  }

  // These never vary within a batch, or have no rule but to pass their input on.
  Tensor operator()(const prim::Input&) const { return {}; }
  Tensor operator()(const prim::Scalar&) const { return {}; }
  Tensor operator()(const prim::Iota&) const { return {}; }
  Tensor operator()(const prim::Leaf&) const { return in[0].tensor; }

  // Each example gets draws of its own, as it would in a loop.
  Tensor operator()(const prim::Random& op) const {
    if (in.empty() || in[0].has_batch_axis) return made(op);
    const Tensor starts = arange(size) * numel(node.type.shape);
    return make_node(op, type(), {in[0].tensor + reshaped(starts, joined(size, filled(rank_of(node.type.shape), 1)))});
  }
  Tensor operator()(const prim::Map& op) const { return made(op); }
  Tensor operator()(const prim::Barrier& op) const { return made(op); }
  Tensor operator()(const prim::Reshape& op) const { return made(op); }
  Tensor operator()(const prim::Broadcast& op) const { return made(op); }
  Tensor operator()(const prim::Reduce& op) const { return made(op); }
  Tensor operator()(const prim::Slice& op) const { return made(prim::Slice{led_by(0, op.start), led_by(1, op.step)}); }
  Tensor operator()(const prim::Pad& op) const {
    return made(prim::Pad{led_by(0, op.start), led_by(1, op.step), op.accumulate});
  }
  Tensor operator()(const prim::Concat& op) const { return made(prim::Concat{op.axis + 1, op.starts}); }
  Tensor operator()(const prim::ScatterAdd& op) const { return made(prim::ScatterAdd{op.axis + 1, op.check}); }
  Tensor operator()(const prim::Call& op) const { return batch_call(op, node.type, in, size); }

  Tensor operator()(const prim::Permute& op) const {
    Axes axes = 0;
    for (const std::int64_t axis : op.axes) axes = appended(axes, axis + 1);
    return made(prim::Permute{axes});
  }

  // A shared table stays one, and so does its gradient.
  Tensor operator()(const prim::Gather& op) const {
    return take(in[0].spread(1), op.axis + 1, in[1].spread(size), op.check);
  }

  // matmul makes one tall product where the second factor is one matrix. A shared first factor can be that too.
  Tensor operator()(const prim::Matmul&) const {
    const Tensor &a = in[0].tensor, &b = in[1].tensor;
    return a.rank() == 2 ? transpose(matmul(transpose(b), transpose(a))) : matmul(a, b);
  }
};

}  // namespace

Tensor batch_node(const Node& node, const BatchedInputs& inputs, std::int64_t size) {
  return std::visit(BatchRules{node, inputs, size}, node.op);
}

}  // namespace weft::detail

#include "autodiff/rules.hpp"

#include <numbers>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

Tensor zeros_like(const Tensor& x) { return constant(0, x.dtype(), x.shape()); }

Tensor map_gradient(Opcode opcode, const Tensor& out, const Tensors& in, int i, const Tensor& g) {
  const auto number = [&](double value) { return constant(value, g.dtype(), g.shape()); };
  const auto only_where = [&](const Tensor& condition) { return where(condition, g, number(0)); };
  const auto shared_unless = [&](const Tensor& loses) {
    return where(equal(in[0], in[1]), g * number(0.5), where(loses, number(0), g));
  };
  const Tensor& x = in[0];
  switch (opcode) {
    case Opcode::cast: return cast(g, x.dtype());
    case Opcode::negate: return -g;
    case Opcode::abs: return where(x < number(0), -g, only_where(x > number(0)));
    case Opcode::sqrt: return g / (out + out);
    case Opcode::exp: return g * out;
    case Opcode::log: return g / x;
    case Opcode::log1p: return g / (number(1) + x);
    case Opcode::sin: return g * cos(x);
    case Opcode::cos: return -(g * sin(x));
    case Opcode::tanh: return g * (number(1) - out * out);
    case Opcode::sigmoid: return g * out * (number(1) - out);
    case Opcode::erf: return g * number(2 * std::numbers::inv_sqrtpi) * exp(-(x * x));
    case Opcode::add: return g;
    case Opcode::subtract: return i == 0 ? g : -g;
    case Opcode::multiply: return g * in[1 - i];
    // Not -g x / y², whose square overflows long before the quotient does.
    case Opcode::divide: return i == 0 ? g / in[1] : -(g / in[1]) * out;
    case Opcode::remainder: return i == 0 ? g : -g * floor(x / in[1]);
    case Opcode::pow: {
      // At base 0 the limits are 0, where the formulas would give 0 times infinity.
      const Tensor at_zero = equal(x, number(0));
      if (i == 1) return g * out * log(where(at_zero & (in[1] >= number(0)), number(1), x));
      return g * in[1] * pow(x, where(at_zero & equal(in[1], number(0)), number(1), in[1] - number(1)));
    }
    case Opcode::minimum: return shared_unless(in[i] > in[1 - i]);
    case Opcode::maximum: return shared_unless(in[i] < in[1 - i]);
    case Opcode::select: return i == 1 ? only_where(x) : where(x, number(0), g);
    case Opcode::clamp:
      if (i == 0) return only_where((in[1] <= x) & (x <= in[2]));
      return only_where(i == 1 ? (x < in[1]) & (in[1] <= in[2]) : (x > in[2]) | (in[1] > in[2]));
    case Opcode::floor:
    case Opcode::ceil:
    case Opcode::round:
    case Opcode::less:
    case Opcode::less_equal:
    case Opcode::equal:
    case Opcode::not_equal:
    case Opcode::logical_not:
    case Opcode::logical_and:
    case Opcode::logical_or: break;
  }
  return {};
}

// A gradient Call's decomposition: differentiates the decomposition of the Call that it came from.
Tensor derive(const prim::Call& call, const Tensors& inputs) {
  if (call.wrt.empty()) return call.definition->decompose(inputs);
  prim::Call inner = call;
  inner.wrt.pop_back();
  Tensors arguments(inputs.begin(), inputs.end() - 1);
  // A node of its own, or an op that gets one tensor twice would count it twice.
  Tensor& variable = arguments[call.wrt.back()];
  variable = tracked_alias(variable);
  return vjp(derive(inner, arguments), {variable}, inputs.back())[0];
}

// One case for each primitive. Those that can add into the running gradient do, to spare a buffer of zeros.
struct Rules {
  const Tensor& out;
  const Tensors& in;
  int i;
  const Tensor& g;
  const Tensor& running;

  Tensor plus(const Tensor& gradient) const { return add_gradients(running, gradient); }
  Tensor running_or_zeros() const { return holds_value(running) ? running : zeros_like(in[i]); }

  Tensor operator()(const prim::Input&) const { return running; }
  Tensor operator()(const prim::Scalar&) const { return running; }
  Tensor operator()(const prim::Iota&) const { return running; }
  Tensor operator()(const prim::Random&) const { return running; }
  Tensor operator()(const prim::Leaf&) const { return running; }
  Tensor operator()(const prim::Map& op) const { return plus(map_gradient(op.opcode, out, in, i, g)); }
  Tensor operator()(const prim::Reshape&) const { return plus(reshape(g, in[0].shape())); }
  Tensor operator()(const prim::Broadcast&) const { return plus(sum_to(g, in[0].shape())); }
  Tensor operator()(const prim::Slice& op) const { return place(running_or_zeros(), g, op.start, op.step, true); }
  Tensor operator()(const prim::Gather& op) const { return add_at(running_or_zeros(), op.axis, in[1], g, op.check); }
  Tensor operator()(const prim::ScatterAdd& op) const { return plus(i == 0 ? g : take(g, op.axis, in[1], op.check)); }
  Tensor operator()(const prim::Matmul&) const {
    return plus(i == 0 ? matmul(g, transpose(in[1])) : matmul(transpose(in[0]), g));
  }

  Tensor operator()(const prim::Permute& op) const {
    Axes inverse = op.axes;
    for (int axis = 0; axis < rank_of(inverse); ++axis)
      ShapeAccess::at(inverse, static_cast<int>(op.axes[axis])) = axis;
    return plus(permute(g, inverse));
  }

  Tensor operator()(const prim::Pad& op) const {
    if (i == 1) return plus(window(g, op.start, op.step, in[1].shape()));
    return plus(op.accumulate ? g : place(g, zeros_like(in[1]), op.start, op.step, false));
  }

  Tensor operator()(const prim::Concat& op) const { return plus(slice(g, op.axis, op.starts[i], op.starts[i + 1])); }

  Tensor operator()(const prim::Reduce& op) const {
    if (op.reduction == Reduction::sum) return plus(broadcast_to(g, in[0].shape()));
    const Tensor wins = equal(in[0], out) | is_nan(in[0]);
    return plus(where(wins, g / sum_to(cast(wins, g.dtype()), g.shape()), constant(0, g.dtype())));
  }

  Tensor operator()(const prim::Call& op) const {
    // A user's op has its trace as the last input, and the trace has the derivatives.
    if (op.definition->has_host_kernel()) return i + 1 == static_cast<int>(in.size()) ? plus(g) : running;
    prim::Call gradient = op;
    gradient.wrt.push_back(i);
    gradient.derive = derive;
    Tensors inputs;
    inputs.reserve(in.size() + 1);
    inputs.assign(in.begin(), in.end());
    if (op.definition->is_linear()) inputs[0] = zeros_like(in[0]);
    inputs.push_back(g);
    return plus(make_node(std::move(gradient), type_of(in[i]), std::move(inputs)));
  }
};

}  // namespace

Tensor add_gradients(const Tensor& a, const Tensor& b) {
  if (!holds_value(a)) return b;
  return holds_value(b) ? a + b : a;
}

Tensor tracked_alias(const Tensor& x) { return make_node(prim::Reshape{}, type_of(x), {x}, true); }

Tensor pull_back(const Tensor& output, int input, const Tensor& cotangent, const Tensor& running) {
  const Node& node = node_of(output);
  return std::visit(Rules{output, node.inputs, input, cotangent, running}, node.op);
}

}  // namespace weft::detail

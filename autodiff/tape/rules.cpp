#include "autodiff/tape/rules.hpp"

#include <cmath>
#include <numbers>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "core/graph/custom_definition.hpp"
#include "ops/formula.hpp"

namespace weft::detail {
namespace {

Tensor negated(const Tensor& g) { return make_node(prim::Map{Opcode::negate, true}, type_of(g), {g}); }

// 1 over the number of ties where x is at its extreme, and 0 elsewhere.
template <Reduction Extreme>
Tensor shares_of(const Tensor& x, const Shape& kept) {
  const Tensor wins = as_dtype(equal(x, reduce(Extreme, x, kept)) | is_nan(x), x.dtype());
  return wins / sum_to(wins, kept);
}

// The result that was stored will not do: x may be computed again, with its sums in another order.
Tensor extreme_gradient(AxisFormula::Body shares, const Tensor& x, const Tensor& g) {
  prim::Call call = {std::make_shared<AxisFormula>("shares", shares, g.shape()), Impl::automatic};
  return absorbing_multiply(g, make_node(std::move(call), type_of(x), {x}, false));
}

Tensor map_gradient(Opcode opcode, const Tensor& out, const Inputs& in, int i, const Tensor& g) {
  const auto number = [&](double value) { return constant(value, g.dtype(), g.shape()); };
  const auto only_where = [&](const Tensor& condition) { return where(condition, g, number(0)); };
  const auto shared_unless = [&](const Tensor& loses) {
    return where(equal(in[0], in[1]), g * number(0.5), where(loses, number(0), g));
  };
  const Tensor& x = in[0];
  switch (opcode) {
    case Opcode::cast: return as_dtype(g, x.dtype());
    case Opcode::negate: return negated(g);
    case Opcode::abs: return where(x < number(0), -g, only_where(x > number(0)));
    case Opcode::sqrt: return chain_divide(g, out + out);
    case Opcode::exp: return chain_multiply(g, out);
    case Opcode::expm1: return chain_multiply(g, exp(x));
    case Opcode::log: return chain_divide(g, x);
    case Opcode::log1p: return chain_divide(g, number(1) + x);
    case Opcode::sin: return chain_multiply(g, cos(x));
    case Opcode::cos: return -chain_multiply(g, sin(x));
    case Opcode::tanh: return chain_multiply(g, number(1) - out * out);
    case Opcode::sigmoid: return chain_multiply(g, out * (number(1) - out));
    case Opcode::erf: return chain_multiply(g, number(2 * std::numbers::inv_sqrtpi) * exp(-(x * x)));
    case Opcode::erfc: return chain_multiply(g, number(-2 * std::numbers::inv_sqrtpi) * exp(-(x * x)));
    case Opcode::add: return g;
    case Opcode::subtract: return i == 0 ? g : negated(g);
    case Opcode::multiply: return chain_multiply(g, in[1 - i]);
    // Not -g x / y², whose square overflows long before the quotient does.
    case Opcode::divide: return i == 0 ? chain_divide(g, in[1]) : -chain_multiply(chain_divide(g, in[1]), out);
    // In a higher derivative, the zero that masked something out may be either factor.
    case Opcode::chain_multiply:
    case Opcode::absorbing_multiply: return absorbing_multiply(g, in[1 - i]);
    case Opcode::chain_divide:
      return i == 0 ? chain_divide(g, in[1]) : -absorbing_multiply(chain_divide(g, in[1]), out);
    // Not floor(x / y), which can round up to a quotient that the remainder did not use.
    case Opcode::remainder: return i == 0 ? g : -chain_multiply(g, round((x - out) / in[1]));
    case Opcode::pow: {
      // At base 0 the limits are 0, where the formulas would give 0 times infinity.
      const Tensor at_zero = equal(x, number(0));
      if (i == 1) return chain_multiply(g, out * log(where(at_zero & (in[1] >= number(0)), number(1), x)));
      const Tensor is_flat = equal(in[1], number(0));
      // One exponent for all bases is much faster, but has the wrong derivative for an exponent of 0.
      if (!node_of(in[1]).is_tracked)
        return chain_multiply(g, in[1] * pow(x, where(is_flat, number(0), in[1] - number(1))));
      return chain_multiply(g, in[1] * pow(x, where(at_zero & is_flat, number(1), in[1] - number(1))));
    }
    case Opcode::atan2: {
      // Scaled, so that the squares neither overflow nor vanish. The angle is taken as flat at 0 and at infinity.
      const Tensor scale = detach(maximum(abs(in[0]), abs(in[1]))), rise = in[0] / scale, run = in[1] / scale;
      const Tensor is_flat = equal(scale, number(0)) | equal(scale, number(HUGE_VAL));
      const Tensor slope = (i == 0 ? run : -rise) / (rise * rise + run * run) / scale;
      return chain_multiply(g, where(is_flat, number(0), slope));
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
  prim::Call inner = call;
  inner.wrt.pop_back();
  Tensors arguments(inputs.begin(), inputs.end() - 1);
  if (call.wrt == List<int>{0}) {
    if (Tensor own = call.definition->first_gradient(arguments, inputs.back()); holds_value(own)) return own;
  }
  // A node of its own, or an op that gets one tensor twice would count it twice.
  Tensor& variable = arguments[call.wrt.back()];
  variable = tracked_alias(variable);
  return vjp(inner.decompose(arguments), {variable}, inputs.back())[0];
}

// One case for each primitive. Those that can add into the running gradient do, to spare a buffer of zeros.
struct Rules {
  const Tensor& out;
  const Inputs& in;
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
  Tensor operator()(const prim::Barrier&) const { return plus(g); }
  Tensor operator()(const prim::Reshape&) const { return plus(reshaped(g, in[0].shape())); }
  Tensor operator()(const prim::Broadcast&) const {
    return plus(make_node(prim::Reduce{Reduction::sum, true}, type_of(in[0]), {g}));
  }
  Tensor operator()(const prim::Slice& op) const { return place(running_or_zeros(), g, op, true); }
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
    if (i == 1) return plus(window(g, {op.start, op.step}, in[1].shape()));
    return plus(op.accumulate ? g : place(g, zeros_like(in[1]), {op.start, op.step}, false));
  }

  Tensor operator()(const prim::Concat& op) const { return plus(slice(g, op.axis, op.starts[i], op.starts[i + 1])); }

  Tensor operator()(const prim::Reduce& op) const {
    switch (op.reduction) {
      case Reduction::min: return plus(extreme_gradient(shares_of<Reduction::min>, in[0], g));
      case Reduction::max: return plus(extreme_gradient(shares_of<Reduction::max>, in[0], g));
      case Reduction::sum: return plus(broadcast_to(g, in[0].shape()));
      case Reduction::mean: break;
    }
    const std::int64_t count = in[0].numel() / std::max<std::int64_t>(g.numel(), 1);
    return plus(broadcast_to(g / constant(static_cast<double>(count), g.dtype(), g.shape()), in[0].shape()));
  }

  Tensor operator()(const prim::Call& op) const {
    // One with a backward does not come here. The others have traces, and those have the derivatives.
    if (const CustomDefinition* custom = op.definition->as_custom())
      return i == std::ssize(in) - custom->trace_count() + op.result ? plus(g) : running;
    prim::Call gradient = op;
    gradient.wrt.push_back(i);
    gradient.derive = derive;
    Inputs inputs(in, g);
    if (op.definition->is_linear()) *inputs.begin() = zeros_like(in[0]);
    return plus(make_node(std::move(gradient), type_of(in[i]), std::move(inputs)));
  }
};

}  // namespace

Tensor add_gradients(const Tensor& a, const Tensor& b) {
  if (!holds_value(a)) return b;
  return holds_value(b) ? make_node(prim::Map{Opcode::add, true}, type_of(a), {a, b}) : a;
}

Tensor pull_back(const Tensor& output, int input, const Tensor& cotangent, const Tensor& running) {
  const Node& node = node_of(output);
  return std::visit(Rules{output, node.inputs, input, cotangent, running}, node.op);
}

}  // namespace weft::detail

#include <weft/reduction.hpp>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>

#include "ops/arithmetic/reduced.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

void check_elements(std::string_view op, const Reduced& reduced, const Tensor& x, const Axes& axes) {
  if (reduced.count == 0) fail(op, "expected elements along the axes {}, got shape {}", axes, x.shape());
}

Tensor extreme(std::string_view op, Reduction reduction, const Tensor& x, const Axes& axes, bool keep_axes) {
  const Reduced reduced(op, x, axes, keep_axes);
  check_elements(op, reduced, x, axes);
  return distinct_from(x, reshaped(reduce(reduction, x, reduced.kept), reduced.result));
}

template <Reduction Extreme>
Tensor first_extreme(const Tensor& x, const Shape& kept) {
  const Shape shape = x.shape();
  Shape along = shape;
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (kept[axis] == shape[axis]) ShapeAccess::at(along, axis) = 1;
  }
  const Tensor wins = equal(x, reduce(Extreme, x, kept)) | is_nan(x);
  return reduce(Reduction::min, where(wins, reshaped(arange(numel(along)), along), numel(along)), kept);
}

Tensor position_of(const char* op, AxisFormula::Body body, const Tensor& x, int axis) {
  const Reduced reduced(op, x, axis, false);
  check_elements(op, reduced, x, axis);
  return reshaped(call(std::make_shared<AxisFormula>(op, body, reduced.kept), {x}, {reduced.kept, DType::i64}),
                  reduced.result);
}

Tensor truth(std::string_view op, Reduction reduction, const Tensor& x, const Axes& axes, bool keep_axes) {
  const Reduced reduced(op, x, axes, keep_axes);
  if (reduced.count == 0) return constant(reduction == Reduction::min ? 1 : 0, DType::boolean, reduced.result);
  return reshaped(reduce(reduction, as_dtype(x, DType::boolean), reduced.kept), reduced.result);
}

// Shifting by the maximum changes no result, so the shift needs no gradient.
Tensor probabilities(const Tensor& logits, const Shape& kept) {
  const Tensor weights = exp(logits - make_leaf(reduce(Reduction::max, logits, kept), false));
  return weights / sum_to(weights, kept);
}

Tensor probabilities_gradient(const Tensor& logits, const Shape& kept, const Tensor& cotangent) {
  const Tensor result = probabilities(logits, kept);
  return chain_multiply(cotangent - sum_to(chain_multiply(cotangent, result), kept), result);
}

// The maximum's own term is 1, beside which a confident prediction's others would be rounded away. Here the shift
// does have a gradient: it gives the maximum minus the sum of the others', in place of a difference from 1.
Tensor log_probabilities(const Tensor& logits, const Shape& kept) {
  const Tensor shifted = logits - reduce(Reduction::max, logits, kept);
  const Tensor is_top = as_dtype(equal(shifted, constant(0, logits.dtype())), logits.dtype());
  const Tensor ties = sum_to(is_top, kept) - constant(1, logits.dtype());
  return shifted - log1p(sum_to(exp(shifted) - is_top, kept) + ties);
}

Tensor over_classes(const char* op, AxisFormula::Body body, AxisFormula::Gradient gradient, const Tensor& x, int axis) {
  const auto& [shape, given] = type_of(op, x);
  const Shape kept = with_size(shape, checked_axis(op, axis, rank_of(shape)), 1);
  const DType dtype = floating(given);
  if (numel(shape) == 0) return cast(x, dtype);
  return call(std::make_shared<AxisFormula>(op, body, kept, gradient), {as_dtype(x, dtype)}, {shape, dtype});
}

}  // namespace

Tensor sum(const Tensor& x) { return sum(x, all_axes("sum", x)); }
Tensor mean(const Tensor& x) { return mean(x, all_axes("mean", x)); }
Tensor min(const Tensor& x) { return min(x, all_axes("min", x)); }
Tensor max(const Tensor& x) { return max(x, all_axes("max", x)); }

Tensor sum(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("sum");
  const Reduced reduced("sum", x, axes, keep_axes);
  return distinct_from(x, reshaped(sum_to(as_dtype(x, promote(x.dtype(), DType::i64)), reduced.kept), reduced.result));
}

Tensor mean(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("mean");
  const Reduced reduced("mean", x, axes, keep_axes);
  const Tensor real = as_dtype(x, floating(x.dtype()));
  if (reduced.count == 0) return sum(real, axes, keep_axes) / constant(0, real.dtype());
  return distinct_from(x, reshaped(reduce(Reduction::mean, real, reduced.kept), reduced.result));
}

Tensor min(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("min");
  return extreme("min", Reduction::min, x, axes, keep_axes);
}
Tensor max(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("max");
  return extreme("max", Reduction::max, x, axes, keep_axes);
}

Tensor argmax(const Tensor& x, AxisArgument axis) {
  const OpScope scope("argmax");
  return position_of("argmax", first_extreme<Reduction::max>, x, axis);
}
Tensor argmax(const Tensor& x) { return argmax(reshaped(x, numel(type_of("argmax", x).shape)), 0); }
Tensor argmin(const Tensor& x) { return argmin(reshaped(x, numel(type_of("argmin", x).shape)), 0); }
Tensor argmin(const Tensor& x, AxisArgument axis) {
  const OpScope scope("argmin");
  return position_of("argmin", first_extreme<Reduction::min>, x, axis);
}

Tensor any(const Tensor& x) { return any(x, all_axes("any", x)); }
Tensor all(const Tensor& x) { return all(x, all_axes("all", x)); }
Tensor any(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("any");
  return truth("any", Reduction::max, x, axes, keep_axes);
}
Tensor all(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("all");
  return truth("all", Reduction::min, x, axes, keep_axes);
}

Tensor softmax(const Tensor& x, AxisArgument axis) {
  const OpScope scope("softmax");
  return over_classes("softmax", probabilities, probabilities_gradient, x, axis);
}
Tensor log_softmax(const Tensor& x, AxisArgument axis) {
  const OpScope scope("log_softmax");
  return over_classes("log_softmax", log_probabilities, nullptr, x, axis);
}

}  // namespace weft

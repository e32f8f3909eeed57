#include <weft/reduction.hpp>

#include <utility>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>

#include "ops/indexing.hpp"

namespace weft {

using namespace detail;

namespace {

Axes all_axes(std::string_view op, const Tensor& x) {
  Axes axes = type_of(op, x).shape;
  for (int axis = 0; axis < rank_of(axes); ++axis) ShapeAccess::at(axes, axis) = axis;
  return axes;
}

struct Reduced {
  Reduced(std::string_view op, const Tensor& x, const Axes& axes, bool keep_axes) : kept(type_of(op, x).shape) {
    const unsigned set = checked_axes(op, axes, rank_of(kept));
    for (int axis = 0; axis < rank_of(kept); ++axis) {
      const bool is_reduced = (set >> axis & 1) != 0;
      if (is_reduced) count *= std::exchange(ShapeAccess::at(kept, axis), 1);
      if (!is_reduced || keep_axes) result = appended(result, kept[axis]);
    }
  }
  Shape kept, result;
  std::int64_t count = 1;
};

Tensor extreme(std::string_view op, Reduction reduction, const Tensor& x, const Axes& axes, bool keep_axes) {
  const Reduced reduced(op, x, axes, keep_axes);
  if (reduced.count == 0) fail(op, "expected elements along the axes ", axes, ", got shape ", x.shape());
  return reshape(reduce(reduction, x, reduced.kept), reduced.result);
}

// Shifting by the maximum changes no result, so the shift needs no gradient.
Tensor shifted_logits(std::string_view op, const Tensor& x, int axis) {
  const TensorType& type = type_of(op, x);
  Tensor logits = cast(x, floating(type.dtype));
  if (type.shape[checked_axis(op, axis, rank_of(type.shape))] == 0) return logits;
  return logits - make_leaf(max(logits, axis, true), false);
}

}  // namespace

Tensor sum(const Tensor& x) { return sum(x, all_axes("sum", x)); }
Tensor mean(const Tensor& x) { return mean(x, all_axes("mean", x)); }
Tensor min(const Tensor& x) { return min(x, all_axes("min", x)); }
Tensor max(const Tensor& x) { return max(x, all_axes("max", x)); }

Tensor sum(const Tensor& x, const Axes& axes, bool keep_axes) {
  const Reduced reduced("sum", x, axes, keep_axes);
  return reshape(sum_to(cast(x, promote(x.dtype(), DType::i64)), reduced.kept), reduced.result);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep_axes) {
  const Reduced reduced("mean", x, axes, keep_axes);
  const DType dtype = floating(x.dtype());
  return reshape(sum_to(cast(x, dtype), reduced.kept), reduced.result) /
         constant(static_cast<double>(reduced.count), dtype, reduced.result);
}

Tensor min(const Tensor& x, const Axes& axes, bool keep_axes) {
  return extreme("min", Reduction::min, x, axes, keep_axes);
}
Tensor max(const Tensor& x, const Axes& axes, bool keep_axes) {
  return extreme("max", Reduction::max, x, axes, keep_axes);
}

Tensor argmax(const Tensor& x, int axis) {
  const Tensor largest = extreme("argmax", Reduction::max, x, axis, true);
  axis = checked_axis("argmax", axis, x.rank());
  const std::int64_t size = x.size(axis);
  const Tensor positions = reshape(arange(size), with_size(filled(x.rank(), 1), axis, size));
  return min(where(equal(x, largest) | is_nan(x), positions, size), axis);
}

Tensor softmax(const Tensor& x, int axis) {
  const Tensor weights = exp(shifted_logits("softmax", x, axis));
  return weights / sum(weights, axis, true);
}

Tensor log_softmax(const Tensor& x, int axis) {
  const Tensor logits = shifted_logits("log_softmax", x, axis);
  return logits - log(sum(exp(logits), axis, true));
}

}  // namespace weft

// Losses that reduce to one number.
#include <weft/arrange.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr int class_axis = 1;
constexpr std::int64_t ignored_label = -100;

Tensor mean_square_error(const Tensors& inputs) { return mean(square(inputs[0] - inputs[1])); }
Tensor mean_absolute_error(const Tensors& inputs) { return mean(abs(inputs[0] - inputs[1])); }

Tensor call_on_pair(std::string_view op, const DefinitionPtr& definition, const Tensor& a, const Tensor& b) {
  const TensorType &first = type_of(op, a), &second = type_of(op, b);
  const Shape shape = broadcast_shapes(op, first.shape, second.shape);
  if (numel(shape) != numel(first.shape) && numel(shape) != numel(second.shape)) {
    fail(op, "expected equal shapes, or one that broadcasts to the other, got {} and {}", first.shape, second.shape);
  }
  const DType dtype = floating(promote(first.dtype, second.dtype));
  return call(definition, {as_dtype(a, dtype), as_dtype(b, dtype)}, {{}, dtype});
}

// Gathering would count a negative label from the end, so such a label is first moved down by the number of classes.
std::string bad_label(std::int64_t index, std::int64_t classes) {
  return fmt::format("expected a label from 0 to {}, got {}", classes - 1, index < 0 ? index + classes : index);
}
constexpr IndexCheck label_check = {"cross_entropy", bad_label};

Tensor entropy_at_labels(const Tensors& inputs) {
  const Tensor& logits = inputs[0];
  const Tensor labels = unsqueeze(as_dtype(inputs[1], DType::i64), class_axis);
  const Tensor counts = not_equal(labels, ignored_label);
  const Tensor index = where(counts, where(labels < 0, labels - logits.size(class_axis), labels), 0);
  return -masked_mean(take(log_softmax(logits, class_axis), class_axis, index, &label_check), counts);
}

Tensor entropy_of_probabilities(const Tensors& inputs) {
  // A class of probability 0 costs nothing, even if its logit is minus infinity.
  return -mean(sum(chain_multiply(inputs[1], log_softmax(inputs[0], class_axis)), class_axis));
}

Tensor mean_where(const Tensors& inputs) {
  const Tensor &x = inputs[0], mask = broadcast_to(inputs[1], x.shape());
  const Tensor selected = where(mask, x, 0), count = as_dtype(sum(mask), x.dtype());
  const Tensor plain = sum(selected) / count;
  // The second form rounds more, but cannot overflow.
  return where(is_finite(plain), plain, mean(selected) * (static_cast<double>(x.numel()) / count));
}

}  // namespace

Tensor mse_loss(const Tensor& a, const Tensor& b) {
  constexpr auto op = "mse_loss";
  return call_on_pair(op, formula<mean_square_error>(op), a, b);
}

Tensor l1_loss(const Tensor& a, const Tensor& b) {
  constexpr auto op = "l1_loss";
  return call_on_pair(op, formula<mean_absolute_error>(op), a, b);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  constexpr auto op = "cross_entropy";
  const TensorType &scores = type_of(op, logits), &targets = type_of(op, labels);
  const int axis = scores.shape.size() == 1 ? 0 : class_axis;
  if (scores.shape.empty() || scores.shape[axis] == 0) {
    fail(op, "expected logits [N, C, ...] or [C] with at least one class, got {}", scores.shape);
  }
  const bool are_probabilities = is_floating(targets.dtype);
  const Shape label_shape = removed(scores.shape, axis);
  if (targets.dtype == DType::boolean || targets.shape != (are_probabilities ? scores.shape : label_shape)) {
    fail(op, "expected integer labels {} or floating probabilities {}, got {} {}", label_shape, scores.shape,
         targets.dtype, targets.shape);
  }
  if (axis == 0) return cross_entropy(unsqueeze(logits, 0), unsqueeze(labels, 0));
  const DType dtype = floating(promote(scores.dtype, targets.dtype));
  if (are_probabilities) {
    return call(formula<entropy_of_probabilities>(op), {as_dtype(logits, dtype), as_dtype(labels, dtype)}, {{}, dtype});
  }
  return call(formula<entropy_at_labels>(op), {as_dtype(logits, dtype), labels}, {{}, dtype});
}

Tensor masked_mean(const Tensor& x, const Tensor& mask) {
  constexpr auto op = "masked_mean";
  const TensorType &values = type_of(op, x), &selection = type_of(op, mask);
  check_boolean(op, "mask", mask);
  if (broadcast_shapes(op, values.shape, selection.shape) != values.shape) {
    fail(op, "expected a mask that broadcasts to {}, got {}", values.shape, selection.shape);
  }
  const DType dtype = floating(values.dtype);
  return call(formula<mean_where>(op), {as_dtype(x, dtype), mask}, {{}, dtype});
}

}  // namespace weft

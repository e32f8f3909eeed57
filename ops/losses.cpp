// Losses that reduce to one number, and the two ops that layers are made of.
#include <cmath>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr int class_axis = 1;
constexpr std::int64_t ignored_label = -100;

Tensor normalized(const Tensors& inputs) {
  const Tensor centred = inputs[0] - mean(inputs[0], -1, true);
  return centred / sqrt(mean(square(centred), -1, true) + inputs[1]);
}

Tensor mean_square_error(const Tensors& inputs) { return mean(square(inputs[0] - inputs[1])); }
Tensor mean_absolute_error(const Tensors& inputs) { return mean(abs(inputs[0] - inputs[1])); }

Tensor call_on_pair(std::string_view op, const DefinitionPtr& definition, const Tensor& a, const Tensor& b) {
  const TensorType &first = type_of(op, a), &second = type_of(op, b);
  const Shape shape = broadcast_shapes(op, first.shape, second.shape);
  if (numel(shape) != numel(first.shape) && numel(shape) != numel(second.shape)) {
    fail(op, "expected equal shapes, or one that broadcasts to the other, got ", first.shape, " and ", second.shape);
  }
  const DType dtype = floating(promote(first.dtype, second.dtype));
  return call(definition, {cast(a, dtype), cast(b, dtype)}, {{}, dtype});
}

Tensor entropy_at_labels(const Tensors& inputs) {
  const Tensor& logits = inputs[0];
  const Tensor labels = unsqueeze(cast(inputs[1], DType::i64), class_axis);
  const Tensor counts = not_equal(labels, ignored_label);
  // Gathering would count a negative label from the end, so it is moved out of range; see throw_bad_index.
  const Tensor index = where(counts, where(labels < 0, labels - logits.size(class_axis), labels), 0);
  return -masked_mean(take(log_softmax(logits, class_axis), class_axis, index, IndexCheck::cross_entropy), counts);
}

Tensor entropy_of_probabilities(const Tensors& inputs) {
  return -mean(sum(inputs[1] * log_softmax(inputs[0], class_axis), class_axis));
}

Tensor mean_where(const Tensors& inputs) {
  const Tensor &x = inputs[0], mask = broadcast_to(inputs[1], x.shape());
  return sum(where(mask, x, 0)) / cast(sum(mask), x.dtype());
}

}  // namespace

Tensor layer_norm(const Tensor& x, double epsilon) {
  constexpr auto op = "layer_norm";
  const TensorType& type = type_of(op, x);
  if (type.shape.empty()) fail(op, "expected at least one axis, got a scalar");
  if (!std::isfinite(epsilon) || epsilon < 0) fail(op, "expected a finite epsilon of at least 0, got ", epsilon);
  const DType dtype = floating(type.dtype);
  return call(formula<normalized>(op), {cast(x, dtype), argument(epsilon, dtype)}, {type.shape, dtype});
}

Tensor dropout(const Tensor& x, double probability) {
  constexpr auto op = "dropout";
  const TensorType& type = type_of(op, x);
  if (!(probability >= 0 && probability <= 1)) fail(op, "expected a probability from 0 to 1, got ", probability);
  if (probability == 0) return cast(x, floating(type.dtype));
  const double gain = probability < 1 ? 1 / (1 - probability) : 0;
  return where(rand(type.shape) < probability, 0, x * gain);
}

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
    fail(op, "expected logits [N, C, ...] or [C] with at least one class, got ", scores.shape);
  }
  const bool are_probabilities = is_floating(targets.dtype);
  const Shape label_shape = removed(scores.shape, axis);
  if (targets.dtype == DType::boolean || targets.shape != (are_probabilities ? scores.shape : label_shape)) {
    fail(op, "expected integer labels ", label_shape, " or floating probabilities ", scores.shape, ", got ",
         targets.dtype, " ", targets.shape);
  }
  if (axis == 0) return cross_entropy(unsqueeze(logits, 0), unsqueeze(labels, 0));
  const DType dtype = floating(promote(scores.dtype, targets.dtype));
  if (are_probabilities) {
    return call(formula<entropy_of_probabilities>(op), {cast(logits, dtype), cast(labels, dtype)}, {{}, dtype});
  }
  return call(formula<entropy_at_labels>(op), {cast(logits, dtype), labels}, {{}, dtype});
}

Tensor masked_mean(const Tensor& x, const Tensor& mask) {
  constexpr auto op = "masked_mean";
  const TensorType &values = type_of(op, x), &selection = type_of(op, mask);
  if (selection.dtype != DType::boolean) fail(op, "expected a boolean mask, got ", selection.dtype);
  if (broadcast_shapes(op, values.shape, selection.shape) != values.shape) {
    fail(op, "expected a mask that broadcasts to ", values.shape, ", got ", selection.shape);
  }
  const DType dtype = floating(values.dtype);
  return call(formula<mean_where>(op), {cast(x, dtype), mask}, {{}, dtype});
}

}  // namespace weft

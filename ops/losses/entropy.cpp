// Cross entropy, over classes and of yes or no. What has probability 0 costs nothing, even if its logit is minus
// infinity: hence chain_multiply.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/arranging/indexing.hpp"
#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr int class_axis = 1;
constexpr std::int64_t ignored_label = -100;
constexpr IndexCheck label_check = {"cross_entropy", bad_label};

/// Of the labels as [N, 1, ...].
struct Labels {
  Labels(const Tensor& given, std::int64_t classes)
      : counts(not_equal(unsqueeze(given, class_axis), ignored_label)),
        index(where(counts, label_indices(label_check.op, unsqueeze(given, class_axis), classes), 0)) {}

  Tensor pick(const Tensor& by_class) const { return take(by_class, class_axis, index, &label_check); }

  Tensor counts, index;
};

/// The smoothing's share for each class: the same for all but those that a logit of minus infinity masks.
Tensor evenly_shared(const Tensor& smoothing, const Tensor& logits) {
  const Tensor is_possible = as_dtype(not_equal(logits, -HUGE_VAL), logits.dtype());
  return is_possible * (smoothing / maximum(sum(is_possible, class_axis, true), 1));
}

// The inputs are the logits and the targets, and then, if weighted, the classes' weights and the smoothing.

Tensor entropy_at_labels(const Tensors& inputs) {
  const Labels labels(inputs[1], inputs[0].size(class_axis));
  return -masked_mean(labels.pick(log_softmax(inputs[0], class_axis)), labels.counts);
}

Tensor weighted_entropy_at_labels(const Tensors& inputs) {
  const Tensor &weight = inputs[2], &smoothing = inputs[3];
  const Labels labels(inputs[1], inputs[0].size(class_axis));
  const Tensor terms = chain_multiply(weight, log_softmax(inputs[0], class_axis));
  const Tensor smoothed = chain_multiply(1 - smoothing, labels.pick(terms)) +
                          sum(chain_multiply(evenly_shared(smoothing, inputs[0]), terms), class_axis, true);
  return -sum(where(labels.counts, smoothed, 0)) / sum(where(labels.counts, labels.pick(weight), 0));
}

Tensor entropy_of_probabilities(const Tensors& inputs) {
  return -mean(sum(chain_multiply(inputs[1], log_softmax(inputs[0], class_axis)), class_axis));
}

Tensor weighted_entropy_of_probabilities(const Tensors& inputs) {
  const Tensor &logits = inputs[0], &weight = inputs[2], &smoothing = inputs[3];
  return entropy_of_probabilities({logits, weight * (inputs[1] * (1 - smoothing) + evenly_shared(smoothing, logits))});
}

// Not through abs and relu, whose slopes of 0 at 0 would be wrong for this smooth function.
Tensor binary_entropy(const Tensors& inputs) {
  const Tensor &x = inputs[0], &target = inputs[1], &weight = inputs[2], &positive_weight = inputs[3];
  const Tensor below = where(x < 0, x, 0), above = where(x < 0, 0, x), tail = log1p(exp(below - above));
  return mean(chain_multiply(
      weight, chain_multiply(1 - target, above + tail) + chain_multiply(positive_weight * target, tail - below)));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options) {
  constexpr auto op = "cross_entropy";
  const OpScope scope(op);
  const TensorType &scores = type_of(op, logits), &targets = type_of(op, labels);
  const int axis = scores.shape.size() == 1 ? 0 : class_axis;
  if (scores.shape.empty() || scores.shape[axis] == 0) {
    fail(op, "expected logits [N, C, ...] or [C] with at least one class, got {}", scores.shape);
  }
  const bool are_probabilities = is_floating(targets.dtype);
  const Shape label_shape = removed(scores.shape, axis);
  if (targets.dtype == DType::boolean || targets.shape != (are_probabilities ? scores.shape : label_shape)) {
    fail(op, "expected integer labels {} or floating probabilities {}, got {} {}; the classes are on axis {}",
         label_shape, scores.shape, targets.dtype, targets.shape, axis);
  }
  if (axis == 0) return cross_entropy(unsqueeze(logits, 0), unsqueeze(labels, 0), options);
  check_range(op, "a label_smoothing", options.label_smoothing, 0, 1);
  const DType dtype = floating(promote(scores.dtype, targets.dtype));
  Tensors inputs = {as_dtype(logits, dtype), are_probabilities ? as_dtype(labels, dtype) : labels};
  if (!holds_value(options.weight) && options.label_smoothing == 0) {
    return call(are_probabilities ? formula<entropy_of_probabilities>(op) : formula<entropy_at_labels>(op),
                std::move(inputs), {{}, dtype});
  }
  const Shape classes = scores.shape[axis];
  const Tensor weight = holds_value(options.weight) ? as_dtype(options.weight, dtype) : ones(classes, dtype);
  if (weight.shape() != classes)
    fail(op, "expected a weight for each class, {}, got shape {}", classes, weight.shape());
  inputs.push_back(reshaped(weight, with_size(filled(logits.rank(), 1), axis, classes[0])));
  inputs.push_back(argument(options.label_smoothing, dtype));
  return call(
      are_probabilities ? formula<weighted_entropy_of_probabilities>(op) : formula<weighted_entropy_at_labels>(op),
      std::move(inputs), {{}, dtype});
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options) {
  constexpr auto op = "binary_cross_entropy_with_logits";
  const OpScope scope(op);
  const Shape& shape = type_of(op, logits).shape;
  if (type_of(op, targets).shape != shape)
    fail(op, "expected targets of the logits' shape {}, got {}", shape, targets.shape());
  const DType dtype = floating(promote(logits.dtype(), targets.dtype()));
  const auto factor = [&](const char* role, const Tensor& given) {
    if (!holds_value(given)) return constant(1, dtype);
    check_broadcasts_to(op, role, given.shape(), shape);
    return as_dtype(given, dtype);
  };
  return call(formula<binary_entropy>(op),
              {as_dtype(logits, dtype), as_dtype(targets, dtype), factor("a weight", options.weight),
               factor("a pos_weight", options.pos_weight)},
              {{}, dtype});
}

}  // namespace weft

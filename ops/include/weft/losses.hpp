/// @file
/// Normalisation, losses, and measures of displacement fields. Images are channels first; integers give f32.
#pragma once

#include <weft/tensor.hpp>

namespace weft {

/// Mean 0 and variance 1 over the last axis.
Tensor layer_norm(const Tensor& x, double epsilon = 1e-5);
/// The same. It throws for a whole epsilon above 1 that equals the size of the last axis, which PyTorch takes there.
template <std::integral T>
Tensor layer_norm(const Tensor& x, T epsilon) {
  if (x.rank() > 0 && epsilon > 1 && static_cast<std::int64_t>(epsilon) == x.size(-1))
    throw Error("layer_norm: expected epsilon as the second argument, got the size of the last axis; leave it out");
  return layer_norm(x, static_cast<double>(epsilon));
}
/// PyTorch's list of sizes must not pass for epsilon either.
Tensor layer_norm(const Tensor& x, std::initializer_list<std::int64_t> shape) = delete;
/// Zeroes each element with that probability, and scales the rest by 1 / (1 - probability).
Tensor dropout(const Tensor& x, double probability);

/// The mean squared difference. One shape must broadcast to the other, so [N, 1] against [N] throws.
Tensor mse_loss(const Tensor& a, const Tensor& b);
/// The mean absolute difference, with mse_loss's rule for shapes.
Tensor l1_loss(const Tensor& a, const Tensor& b);
/// The mean of d² / 2 where a difference d is within `delta`, else of delta (|d| - delta / 2). Shapes as in mse_loss.
Tensor huber_loss(const Tensor& a, const Tensor& b, double delta = 1);
/// Options of cross_entropy.
struct CrossEntropyOptions {
  Tensor weight = {};          ///< [C]: a factor for each class. With integer labels, the mean is weighted by it.
  double label_smoothing = 0;  ///< The share of each target that is spread over all classes.
};
/// The mean of -log softmax at the labels: logits [N, C, ...] with integer labels [N, ...], or with probabilities
/// of their own shape. A label of -100 is left out; any other outside 0 to C - 1 throws when evaluated.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options = {});
/// Options of binary_cross_entropy_with_logits. Each broadcasts to the logits.
struct BinaryCrossEntropyOptions {
  Tensor weight = {};      ///< A factor on each element's loss.
  Tensor pos_weight = {};  ///< A factor on the part for the positive class.
};
/// The mean of -t log sigmoid(x) - (1 - t) log sigmoid(-x), for targets t of the logits' shape. It never overflows.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options = {});
/// The mean of x where the boolean mask, broadcast to it, is true; NaN if that is nowhere.
/// Selects, so NaN elsewhere in x does no harm.
Tensor masked_mean(const Tensor& x, const Tensor& mask);
/// Per pixel: the squared correlation of two images [N, C, *size] over a window, 0 to 1.
Tensor local_ncc(const Tensor& a, const Tensor& b, int window = 9);
/// Per pixel: the structural similarity of two images [N, C, *size] with values from 0 to 1, or u8 from 0 to 255.
Tensor ssim(const Tensor& a, const Tensor& b, int window = 7);

/// The sum over the spatial axes of [N, C, *size] of the mean squared difference between neighbours.
Tensor smoothness(const Tensor& flow);
/// The flow that a stationary velocity [N, D, *size] leads to in unit time, by scaling and squaring.
Tensor integrate_velocity(const Tensor& velocity, int squarings = 7);
/// flow [N, D, *size] -> [N, 1, *size]: the local change of volume, 0 or less where the warp folds.
/// Central differences, one-sided at the edges.
Tensor jacobian_determinant(const Tensor& flow);

}  // namespace weft

/// @file
/// The building blocks of image registration. Images and flows are channels first; flows are in pixels, x first.
#pragma once

#include <optional>
#include <utility>

#include <weft/tensor.hpp>

namespace weft {

/// Options of mutual_information.
struct MutualInformationOptions {
  int bins = 32;     ///< Across each image's range, from 2 to 1024.
  Tensor mask = {};  ///< Broadcasts to the images. Boolean, or weights of at least 0. Where it is 0 they may be NaN.
  /// The values of the first and the last bin of `a`; those beyond are clamped. Empty: the extremes under the mask.
  std::optional<std::pair<double, double>> range_a = {};
  std::optional<std::pair<double, double>> range_b = {};  ///< The same for `b`.
  bool per_sample = false;                                ///< Gives [N] in place of the mean.
};
/// How much the values of a [N, ...] tell of those of b at the same places, in nats, whatever their relation.
/// Each sample has a joint histogram with Parzen windows, cubic B-splines. It is 0 where the mask is empty.
Tensor mutual_information(const Tensor& a, const Tensor& b, const MutualInformationOptions& options = {});

/// The mean over the samples and channels of [N, C, ...] of (2 sum(a b) + epsilon) / (sum(a) + sum(b) + epsilon).
/// It is 1 for equal maps of 0 and 1, empty ones too, so the loss is 1 minus it.
Tensor soft_dice(const Tensor& a, const Tensor& b, double epsilon = 1e-5);

/// The sum over all pairs of spatial axes of [N, C, *size] of the mean squared second difference. 0 for an affine flow.
Tensor bending_energy(const Tensor& flow);

/// The one flow that warps as flow_sample with `first`, and then with `second`, does.
Tensor compose_flows(const Tensor& first, const Tensor& second);
/// The flow that undoes this one, by fixed-point iteration. That converges where the warp neither folds nor stretches
/// threefold; compose_flows(flow, inverse) is what is left.
Tensor invert_flow(const Tensor& flow, int iterations = 24);

/// theta [N, D, D+1] that turns about the origin and then shifts by translation [N, D], with D 2 or 3.
/// `rotation` is an angle [N, 1] from x towards y, or an axis [N, 3] whose length is the angle, in radians.
Tensor rigid_matrix(const Tensor& rotation, const Tensor& translation);
/// The same, with the turn multiplied by scale [N, 1].
Tensor similarity_matrix(const Tensor& rotation, const Tensor& translation, const Tensor& scale);

}  // namespace weft

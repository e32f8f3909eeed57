#include "align/mismatch.hpp"

#include <weft/weft.hpp>

namespace align {

using namespace weft;

namespace {

constexpr int ncc_window = 5;
/// A histogram ties a pixel far less than a window does, so a deformation by it needs more stiffness.
constexpr double information_weight = 0.02;

Tensor local_covariance(const Tensor& a, const Tensor& b) {
  return box_filter(a * b, ncc_window) - box_filter(a, ncc_window) * box_filter(b, ncc_window);
}

}  // namespace

Mismatch::Mismatch(const Level& fixed, const Tensor& warped_valid, Metric metric)
    : fixed_(fixed.image), overlap_(fixed.valid * (warped_valid > 0.99)), area_(sum(overlap_)), metric_(metric) {
  eval({overlap_, area_});
  if (area_.item() == 0) throw Error("the scans do not overlap");
  target_ = standardised(fixed.image);
  // In a flat window the correlation is that of noise, so it counts for less.
  const Tensor texture = relu(local_covariance(target_, target_));
  const Tensor weights = overlap_ * texture / (texture + 0.01);
  weights_ = weights / (sum(weights) + 1e-12);
  total_texture_ = sum(overlap_ * texture) + 1e-12;
  eval({target_, weights_, total_texture_});
}

Tensor Mismatch::operator()(const Tensor& warped) const {
  constexpr std::pair<double, double> range = {0, 1};
  if (metric_ == Metric::mi)
    return -information_weight *
           mutual_information(fixed_, warped, {.mask = overlap_, .range_a = range, .range_b = range});
  if (metric_ == Metric::mse) return sum(square(standardised(warped) - target_)) / total_texture_;
  return 1 - similarity(warped);
}

Tensor Mismatch::similarity(const Tensor& warped) const {
  return sum(weights_ * local_ncc(target_, standardised(warped), ncc_window));
}

Tensor Mismatch::signed_similarity(const Tensor& warped) const {
  const Tensor other = standardised(warped);
  return sum(weights_ * sign(local_covariance(target_, other)) * local_ncc(target_, other, ncc_window));
}

// Mean 0 and variance 1 on the overlap, 0 elsewhere.
Tensor Mismatch::standardised(const Tensor& image) const {
  const Tensor centred = (image - sum(image * overlap_) / area_) * overlap_;
  return centred * (1 / sqrt(sum(square(centred)) / area_ + 1e-12));
}

}  // namespace align

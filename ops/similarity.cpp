// How alike two images are, pixel by pixel, from their moments over a window.
#include <weft/filters.hpp>
#include <weft/losses.hpp>

#include "ops/primitives.hpp"

namespace weft {
namespace {

using namespace detail;

struct LocalMoments {
  Tensor mean_a, mean_b, variance_a, variance_b, covariance;
};

LocalMoments local_moments(std::string_view op, const Tensor& first, const Tensor& second, int window,
                           Padding padding) {
  const Shape &shape_a = type_of(op, first).shape, &shape_b = type_of(op, second).shape;
  if (shape_a.size() < 3 || shape_a.size() > 5 || shape_a.size() != shape_b.size() ||
      part(shape_a, 2) != part(shape_b, 2)) {
    fail(op, "expected two images [N, C, *size] of one size in 1 to 3 dimensions, got ", shape_a, " and ", shape_b);
  }
  broadcast_shapes(op, shape_a, shape_b);
  const DType dtype = floating(promote(first.dtype(), second.dtype()));
  const Tensor a = cast(first, dtype), b = cast(second, dtype);
  const auto box = [&](const Tensor& x) { return box_filter(x, window, padding); };
  try {
    const Tensor mean_a = box(a), mean_b = box(b);
    return {mean_a, mean_b, box(square(a)) - square(mean_a), box(square(b)) - square(mean_b),
            box(a * b) - mean_a * mean_b};
  } catch (const Error& error) {
    // box_filter checks the window, but the user called `op`.
    const std::string_view message = error.what();
    fail(op, message.substr(message.find(' ') + 1));
  }
}

}  // namespace

Tensor local_ncc(const Tensor& a, const Tensor& b, int window) {
  const LocalMoments moments = local_moments("local_ncc", a, b, window, Padding::zeros);
  const DType dtype = moments.covariance.dtype();
  // A variance is a difference of two squares. Where the image is bright and flat, only their rounding is left of it.
  const Tensor rounding = constant(dtype == DType::f32 ? 0x1p-19 : 0x1p-48, dtype);
  const auto floored = [&](const Tensor& variance, const Tensor& mean) {
    const Tensor least = maximum(constant(1e-5, dtype), rounding * square(make_leaf(mean, false)));
    return where(variance < least, least, variance);
  };
  const Tensor ratio = square(moments.covariance) /
                       (floored(moments.variance_a, moments.mean_a) * floored(moments.variance_b, moments.mean_b));
  // What exceeds 1 is rounding too. Clamping it would cut off the derivatives where two images match.
  return ratio - relu(make_leaf(ratio, false) - constant(1, dtype));
}

Tensor ssim(const Tensor& a, const Tensor& b, int window) {
  constexpr double c1 = 1e-4, c2 = 9e-4;
  const auto [mean_a, mean_b, variance_a, variance_b, covariance] =
      local_moments("ssim", a, b, window, Padding::reflection);
  return (2 * mean_a * mean_b + c1) * (2 * covariance + c2) /
         ((square(mean_a) + square(mean_b) + c1) * (variance_a + variance_b + c2));
}

}  // namespace weft

#include <cmath>
#include <vector>

#include <weft/filters.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/separable.hpp"

namespace weft {

using namespace detail;

namespace {

/// The weights are summed one by one when a plan is built; this bound keeps that well under a second.
constexpr double max_sigma = 1e6;

Tensor blur(Separable::Op op, const char* name, const Tensor& image, const SlidingMean& mean) {
  const ImageShape shape = image_shape(name, image);
  if (mean.padding < Padding::zeros || mean.padding > Padding::circular) {
    fail(name, "expected a padding of zeros, border, reflection or circular, got ", static_cast<int>(mean.padding));
  }
  std::vector<AxisFilter> axes;
  for (const std::int64_t size : shape.size) axes.push_back({size, size, mean});
  return filter_axes({op, shape.layout, std::move(axes)}, image);
}

}  // namespace

Tensor box_filter(const Tensor& image, int window, Padding padding) {
  if (window < 1 || window > 8 * max_sigma) {
    fail("box_filter", "expected a window from 1 to ", static_cast<int>(8 * max_sigma), ", got ", window);
  }
  return blur(Separable::Op::box_filter, "box_filter", image, {window, 1, (window - 1) / 2, padding});
}

Tensor gaussian_blur(const Tensor& image, double sigma, Padding padding) {
  if (!(sigma >= 0 && sigma <= max_sigma)) {
    fail("gaussian_blur", "expected a sigma from 0 to ", max_sigma, ", got ", sigma);
  }
  const std::int64_t radius = std::llround(4 * sigma);
  return blur(Separable::Op::gaussian_blur, "gaussian_blur", image, {2 * radius + 1, 1, radius, padding, sigma});
}

}  // namespace weft

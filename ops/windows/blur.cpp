#include <cmath>
#include <vector>

#include <weft/filters.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/separable.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor blur(Separable::Op op, const char* name, const Tensor& image, const SlidingMean& mean) {
  const ImageShape shape = checked_image(name, image);
  check_option(name, mean.padding);
  std::vector<AxisFilter> axes;
  for (const std::int64_t size : shape.size) axes.push_back({size, size, mean});
  return filter_axes({op, shape.layout, std::move(axes)}, image);
}

}  // namespace

Tensor box_filter(const Tensor& image, int window, Padding padding) {
  const OpScope scope("box_filter");
  check_range("box_filter", "a window", window, 1, widest_blur);
  return blur(Separable::Op::box_filter, "box_filter", image, {window, 1, (window - 1) / 2, padding});
}

Tensor gaussian_blur(const Tensor& image, double sigma, Padding padding) {
  const OpScope scope("gaussian_blur");
  check_range("gaussian_blur", "a sigma", sigma, 0, widest_blur / 8);
  const std::int64_t radius = std::llround(4 * sigma);
  return blur(Separable::Op::gaussian_blur, "gaussian_blur", image, {2 * radius + 1, 1, radius, padding, sigma});
}

}  // namespace weft

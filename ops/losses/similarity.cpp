// How alike two images are, pixel by pixel, from their moments over a window.
#include <weft/filters.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/arithmetic/exponents.hpp"
#include "ops/formula.hpp"
#include "ops/windows/separable.hpp"

namespace weft {
namespace {

using namespace detail;

/// Gives the dtype of the result.
DType check_pair(std::string_view op, const Tensor& a, const Tensor& b, int window) {
  if (checked_image(op, a).size != checked_image(op, b).size) {
    fail(op, "expected two images of one size, got {} and {}", a.shape(), b.shape());
  }
  broadcast_shapes(op, a.shape(), b.shape());
  check_range(op, "a window", window, 1, widest_blur);
  return floating(promote(a.dtype(), b.dtype()));
}

Tensor from_zero_to_one(const Tensor& image, DType dtype) {
  if (is_signed_integer(image.dtype())) {
    fail("ssim", "expected floats in the range 0 to 1 or u8 in the range 0 to 255, got {}; divide it by its range",
         image.dtype());
  }
  return image.dtype() == DType::u8 ? as_dtype(image, dtype) / constant(255, dtype) : as_dtype(image, dtype);
}

struct Moments {
  Tensor square_of_mean, variance;
};

// A variance is a difference of two squares. In a bright picture, f32 would leave only their rounding.
Moments moments_of(const Tensor& image, int window) {
  const Tensor wide = as_dtype(image, DType::f64);
  const Tensor square_of_mean = square(box_filter(wide, window, Padding::reflection));
  const Tensor variance =
      as_dtype(box_filter(square(wide), window, Padding::reflection) - square_of_mean, image.dtype());
  // What is below 0 is rounding. Clamping it would cut off the derivatives where an image is flat.
  return {as_dtype(square_of_mean, image.dtype()), variance + relu(-make_leaf(variance, false))};
}

// 1e-5 suits a plane whose mean deviation is a sixteenth or more. For a fainter one it shrinks, in steps, so that it
// has no derivative.
Tensor least_variance(const Tensor& image, const Shape& kept) {
  const Tensor finite = where(is_finite(image), image, 0);
  const Tensor deviation = reduce(Reduction::mean, abs(finite - reduce(Reduction::mean, finite, kept)), kept);
  const int faintest = image.dtype() == DType::f32 ? -50 : -480;  // The floor stays a normal number.
  return times_power_of_two(constant(1e-5, image.dtype()),
                            2 * clamp(floor(binary_magnitude(deviation) + 4), faintest, 0));
}

Tensor least_variance_of(const Tensor& image) {
  const Shape kept = joined(part(image.shape(), 0, 2), filled(image.rank() - 2, 1));
  return make_node(prim::Call{std::make_shared<AxisFormula>("local_ncc", least_variance, kept), Impl::automatic},
                   {kept, image.dtype()}, {image}, false);
}

}  // namespace

Tensor local_ncc(const Tensor& a, const Tensor& b, int window) {
  const OpScope scope("local_ncc");
  const DType dtype = check_pair("local_ncc", a, b, window);
  const Tensor x = as_dtype(a, dtype), y = as_dtype(b, dtype);
  const auto box = [&](const Tensor& image) { return box_filter(image, window, Padding::zeros); };
  const Tensor mean_x = box(x), mean_y = box(y);
  // A variance is a difference of two squares. Where the image is bright and flat, only their rounding is left of it.
  const Tensor rounding = constant(dtype == DType::f32 ? 0x1p-19 : 0x1p-48, dtype);
  const auto floored_variance = [&](const Tensor& image, const Tensor& mean) {
    const Tensor variance = box(square(image)) - square(mean);
    const Tensor least = maximum(least_variance_of(image), rounding * square(make_leaf(mean, false)));
    return where(variance < least, least, where(variance < HUGE_VAL, variance, NAN));
  };
  const Tensor covariance = box(x * y) - mean_x * mean_y;
  const Tensor ratio = (covariance / floored_variance(x, mean_x)) * (covariance / floored_variance(y, mean_y));
  // What exceeds 1 is rounding too. Clamping it would cut off the derivatives where two images match.
  return ratio - relu(make_leaf(ratio, false) - constant(1, dtype));
}

// With s = a + b and d = a - b, (2ab + c) / (a² + b² + c) is (s² + 2c - d²) / (s² + 2c + d²), and likewise for the
// variances. No rounding can take that form out of [-1, 1].
Tensor ssim(const Tensor& a, const Tensor& b, int window) {
  const OpScope scope("ssim");
  constexpr double c1 = 1e-4, c2 = 9e-4;
  const DType dtype = check_pair("ssim", a, b, window);
  const Tensor x = from_zero_to_one(a, dtype), y = from_zero_to_one(b, dtype);
  const Moments sum = moments_of(x + y, window), difference = moments_of(x - y, window);
  const auto likeness = [](const Tensor& common, const Tensor& apart) { return (common - apart) / (common + apart); };
  return likeness(sum.square_of_mean + 2 * c1, difference.square_of_mean) *
         likeness(sum.variance + 2 * c2, difference.variance);
}

}  // namespace weft

#include "ops/sampling/spline.hpp"

#include <cmath>

#include "ops/primitives.hpp"
#include "ops/sampling/samplers.hpp"
#include "ops/windows/separable.hpp"

namespace weft {

using namespace detail;

namespace {

/// Boundaries that differ only in name have one rule.
SplineInverse inverse_for(Padding padding, bool align_corners, DType dtype) {
  const bool is_mirrored = padding == Padding::reflection && align_corners;
  return {padding == Padding::reflection && !is_mirrored ? Padding::border : padding, is_mirrored, floating(dtype)};
}

Tensor inverted(const SampleOptions& options, const Tensor& image, bool is_transposed) {
  SplineInverse rule = inverse_for(options.padding, options.align_corners, image.dtype());
  rule.is_transposed = is_transposed;
  std::vector<AxisFilter> axes;
  for (const std::int64_t size : spatial_shape(image.shape(), options.layout)) axes.push_back({size, size, rule});
  return filter_axes({Separable::Op::spline_coefficients, options.layout, std::move(axes)}, image, options.impl);
}

/// A fill that is not finite spoils only the samples that read it.
double finite_fill(const SampleOptions& options) {
  return options.padding == Padding::zeros && std::isfinite(options.fill) ? options.fill : 0;
}

}  // namespace

Tensor detail::coefficients_under(const SampleOptions& options, const Tensor& image) {
  const double fill = finite_fill(options);
  return fill == 0 ? inverted(options, image, false) : inverted(options, image - fill, false) + fill;
}

Tensor detail::spread_coefficients(const SampleOptions& options, const Tensor& image) {
  return inverted(options, image, true);
}

struct detail::SplineAccess {
  /// The coefficients serve only the boundary that they were made for. For another, the sampler makes its own.
  static std::pair<Tensor, SampleOptions> to_sample(std::string_view op, const Spline& spline, SampleOptions options) {
    if (options.mode != Mode::spline && options.mode != Mode::bspline)
      fail(op, "expected Mode::spline for the result of spline_coefficients, got another mode");
    const SplineOptions& made = spline.options_;
    const bool serves = made.layout == options.layout && finite_fill(options) == 0 && !options.antialias &&
                        inverse_for(made.padding, made.align_corners, DType::f32) ==
                            inverse_for(options.padding, options.align_corners, DType::f32);
    options.mode = serves ? Mode::bspline : Mode::spline;
    return {serves ? spline.coefficients_ : spline.image_, options};
  }
  static Spline made_of(const Tensor& image, const Tensor& coefficients, const SplineOptions& options) {
    Spline spline;
    spline.image_ = image;
    spline.coefficients_ = coefficients;
    spline.options_ = options;
    return spline;
  }
};

Spline spline_coefficients(const Tensor& image, const SplineOptions& options) {
  constexpr auto op = "spline_coefficients";
  const OpScope scope(op);
  check_option(op, options.padding);
  checked_image(op, image, options.layout);
  const SampleOptions sampler = {.padding = options.padding,
                                 .align_corners = options.align_corners,
                                 .layout = options.layout,
                                 .impl = options.impl};
  return SplineAccess::made_of(image, coefficients_under(sampler, image), options);
}

Tensor grid_sample(const Spline& spline, const Tensor& grid, const SampleOptions& options) {
  const auto [image, own] = SplineAccess::to_sample("grid_sample", spline, options);
  return grid_sample(image, grid, own);
}

Tensor flow_sample(const Spline& spline, const Tensor& flow, const SampleOptions& options) {
  const auto [image, own] = SplineAccess::to_sample("flow_sample", spline, options);
  return flow_sample(image, flow, own);
}

Tensor affine_sample(const Spline& spline, const Tensor& theta, const Shape& size, const SampleOptions& options) {
  const auto [image, own] = SplineAccess::to_sample("affine_sample", spline, options);
  return affine_sample(image, theta, size, own);
}

}  // namespace weft

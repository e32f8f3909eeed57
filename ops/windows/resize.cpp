#include <vector>

#include <weft/creation.hpp>
#include <weft/resize.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/separable.hpp"

namespace weft {

using namespace detail;

namespace {

void check_options(const ResizeOptions& options) {
  check_option("resize", options.mode);
  check_option("resize", options.align);
  if (!options.antialias && options.mode != Mode::lanczos && options.mode != Mode::area) return;
  if (options.mode == Mode::nearest)
    fail("resize", "expected a mode that blends, such as linear or cubic, with antialias, got nearest");
  if (options.align != Align::half_pixel) {
    fail("resize", "expected align half_pixel with antialias, lanczos or area, got {}",
         options.align == Align::corners ? "corners" : "asymmetric");
  }
}

Tensor resize_as(std::string_view op, const Tensor& image, const Shape& size, const ResizeOptions& options) {
  const ImageShape shape = checked_image(op, image, options.layout);
  check_spatial_size(op, size, rank_of(shape.size));
  check_shape(op, joined({shape.batch, shape.channels}, size));
  // OpenCV averages whole areas only if no axis grows.
  const bool widens = options.antialias || options.mode == Mode::lanczos ||
                      (options.mode == Mode::area && std::ranges::equal(size, shape.size, std::less_equal()));
  std::vector<AxisFilter> axes;
  axes.reserve(size.size());
  for (int i = 0; i < rank_of(size); ++i) {
    axes.push_back({shape.size[i], size[i], Interpolation{options.mode, options.align, widens}});
  }
  return filter_axes({Separable::Op::resize, options.layout, std::move(axes)}, image, options.impl);
}

}  // namespace

Tensor resize(const Tensor& image, const Shape& size, const ResizeOptions& options) {
  const OpScope scope("resize");
  check_options(options);
  return resize_as("resize", image, size, options);
}

Tensor spline_coefficients(const Tensor& image, const SplineOptions& options) {
  constexpr auto op = "spline_coefficients";
  const OpScope scope(op);
  check_option(op, options.padding);
  const SplineInverse rule = {options.padding, options.align_corners && options.padding == Padding::reflection,
                              floating(type_of(op, image).dtype)};
  std::vector<AxisFilter> axes;
  for (const std::int64_t size : checked_image(op, image, options.layout).size) axes.push_back({size, size, rule});
  return filter_axes({Separable::Op::spline_coefficients, options.layout, std::move(axes)}, image, options.impl);
}

Tensor resize_flow(const Tensor& flow, const Shape& size) {
  const OpScope scope("resize_flow");
  const ImageShape shape = checked_flow("resize_flow", flow);
  const int rank = rank_of(shape.size);
  check_spatial_size("resize_flow", size, rank);
  std::vector<double> ratios;
  for (int axis = rank - 1; axis >= 0; --axis) {
    ratios.push_back(static_cast<double>(size[axis]) / static_cast<double>(shape.size[axis]));
  }
  const Tensor scale = cast(from_data(ratios, joined(rank, filled(rank, 1))), floating(flow.dtype()));
  // Scaling commutes with resizing, so it is done where there are fewer vectors.
  if (numel(size) > numel(shape.size)) return resize_as("resize_flow", flow * scale, size, {});
  return resize_as("resize_flow", flow, size, {}) * scale;
}

}  // namespace weft

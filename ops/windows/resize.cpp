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

// The B-spline's smoothing is undone at the spacing at which it smooths: the result's, if antialias widens it.
Tensor resized_by_spline(const Tensor& image, const Shape& from, const Shape& to, const ResizeOptions& options) {
  const SplineInverse inverse = {Padding::border, false, floating(image.dtype())};
  const auto untouched = [](std::int64_t size) { return AxisFilter{size, size, AdaptiveMean{}}; };
  std::vector<AxisFilter> before, between, after;
  for (int i = 0; i < rank_of(to); ++i) {
    const bool changes = from[i] != to[i], widens = options.antialias && to[i] < from[i];
    before.push_back(changes && !widens ? AxisFilter{from[i], from[i], inverse} : untouched(from[i]));
    between.push_back(changes ? AxisFilter{from[i], to[i], Interpolation{Mode::bspline, options.align, widens}}
                              : untouched(to[i]));
    after.push_back(widens ? AxisFilter{to[i], to[i], inverse} : untouched(to[i]));
  }
  Tensor x = as_dtype(image, inverse.precision);
  for (const std::vector<AxisFilter>& axes : {before, between, after}) {
    if (!std::ranges::all_of(axes, &AxisFilter::is_identity))
      x = filter_axes({Separable::Op::resize, options.layout, axes}, x, options.impl);
  }
  return distinct_from(image, x);
}

Tensor resize_as(std::string_view op, const Tensor& image, const Shape& size, const ResizeOptions& options) {
  const ImageShape shape = checked_image(op, image, options.layout);
  check_spatial_size(op, size, rank_of(shape.size));
  check_shape(op, joined({shape.batch, shape.channels}, size));
  if (options.mode == Mode::spline) return resized_by_spline(image, shape.size, size, options);
  const bool widens = options.antialias || options.mode == Mode::lanczos || options.mode == Mode::area;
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

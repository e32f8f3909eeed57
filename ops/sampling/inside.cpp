// Which samples fall inside an image.
#include <cmath>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"
#include "ops/sampling/samplers.hpp"

namespace weft {

using namespace detail;

namespace {

/// `coordinate(a)` is [N, *out], and counts from the pixel `origin(a)`.
Tensor within_image(const Shape& size, const Shape& out, const SampleOptions& options, const auto& coordinate,
                    const auto& origin) {
  const double margin = options.align_corners ? 0 : 0.5;
  Tensor mask;
  for (int a = 0; a < rank_of(size); ++a) {
    const Tensor p = coordinate(a);
    const Tensor is_inside =
        options.coords == Coords::normalized
            ? abs(p) <= 1
            : (p >= -margin - origin(a)) & (p <= static_cast<double>(size[-1 - a] - 1) + margin - origin(a));
    mask = a == 0 ? is_inside : mask & is_inside;
  }
  return reshape(mask, laid_out(mask.size(0), 1, out, options.layout));
}

void check_mask_options(std::string_view op, const Shape& size, const SampleOptions& options) {
  check_option(op, options.coords);
  check_option(op, options.layout);
  check_spatial_size(op, size, std::clamp(rank_of(size), 1, 3));
}

}  // namespace

Tensor inside_mask(const Tensor& grid, const Shape& size, const SampleOptions& options) {
  constexpr auto op = "inside_mask";
  const OpScope scope(op);
  check_mask_options(op, size, options);
  return within_image(
      size, checked_grid(op, grid, rank_of(size)), options, [&](int a) { return select(grid, -1, a); },
      [](int) { return 0.0; });
}

Tensor affine_inside_mask(const Tensor& theta, const Shape& size, const Shape& image_size,
                          const SampleOptions& options) {
  constexpr auto op = "affine_inside_mask";
  const OpScope scope(op);
  check_mask_options(op, image_size, options);
  if (size.size() != image_size.size())
    fail(op, "expected a size and an image_size of equally many entries, got {} and {}", size, image_size);
  check_theta(op, theta, size);
  const Tensors rows = affine_rows(make_leaf(theta, false), size, options.align_corners, options.coords);
  const auto coordinate = [&](int a) {
    return rows.size() > size.size() ? where(rows.back() > 0, rows[a] / rows.back(), NAN) : rows[a];
  };
  return within_image(image_size, size, options, coordinate, [](int) { return 0.0; });
}

Tensor flow_inside_mask(const Tensor& flow, const Shape& size, const SampleOptions& options) {
  constexpr auto op = "flow_inside_mask";
  const OpScope scope(op);
  check_mask_options(op, size, options);
  const Shape out = checked_sample_flow(op, flow, rank_of(size), options.layout);
  SampleOptions in_pixels = options;
  in_pixels.coords = Coords::pixel;
  return within_image(
      size, out, in_pixels, [&](int a) { return select(flow, options.layout == Layout::channels_first ? 1 : -1, a); },
      [&](int a) { return indices_along(out, a, flow.dtype()); });
}

}  // namespace weft

// grid_sample, affine_sample, flow_sample and affine_grid: their checks, and their coordinates in composed form.
#include "ops/sampling/samplers.hpp"

#include <memory>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"
#include "ops/sampling/antialias.hpp"
#include "ops/sampling/sample_at.hpp"
#include "ops/sampling/spline.hpp"

namespace weft {
namespace detail {
namespace {

const char* name_of(PositionSource source) {
  if (source == PositionSource::grid) return "grid_sample";
  return source == PositionSource::affine ? "affine_sample" : "flow_sample";
}

Tensor base_points(const Shape& size, int a, DType dtype, bool align_corners, Coords coords) {
  Tensor i = indices_along(size, a, dtype);
  const auto n = static_cast<double>(size[-1 - a]);
  if (coords == Coords::pixel || (align_corners && n == 1)) return i;
  return align_corners ? 2 * i / (n - 1) - 1 : (2 * i + 1) / n - 1;
}

/// A quotient that is not finite has no gradient. On the horizon it is infinite, even where it would be 0 / 0.
Tensor guarded_quotient(const Tensor& u, const Tensor& w) {
  const Tensor plain = where(equal(u, 0) & equal(w, 0), 1, u) / w;
  return where(is_finite(plain), plain, make_leaf(plain, false));
}

Tensor call_sampler(PositionSource source, const Tensor& image, const Tensor& positions, const Shape& size,
                    const SampleOptions& options) {
  const std::int64_t images = image.size(0), point_sets = positions.size(0);
  if (images != point_sets && images != 1 && point_sets != 1) {
    fail(name_of(source), "expected equal batch sizes, or 1 on either side, got shapes {} and {}", image.shape(),
         positions.shape());
  }
  const TensorType type{
      laid_out(images == 1 ? point_sets : images, channel_count(image.shape(), options.layout), size, options.layout),
      options.mode == Mode::nearest ? image.dtype() : working_dtype(image.dtype(), positions.dtype())};
  const auto sampler = std::make_shared<SampleDefinition>(source, options, size);
  const bool is_spline = options.mode == Mode::spline;
  if (is_spline) sampler->options.mode = Mode::bspline;
  const Tensor read = is_spline ? coefficients_under(options, as_dtype(image, type.dtype)) : image;
  if (!options.antialias) return call(sampler, {read, positions}, type, options.impl);
  if (size.size() == 1 && image.rank() > 3)
    fail(name_of(source),
         "expected a grid whose neighbours give each sample's footprint with antialias, got a list of points");
  return antialiased(sampler, image, positions, is_spline ? read : Tensor(), type);
}

}  // namespace

Tensor indices_along(const Shape& size, int a, DType dtype) {
  const int rank = rank_of(size);
  return reshape(arange(size[-1 - a], dtype), with_size(filled(rank + 1, 1), rank - a, size[-1 - a]));
}

Tensors affine_rows(const Tensor& theta, const Shape& size, bool align_corners, Coords coords) {
  const int rank = rank_of(size);
  Tensors base, rows;
  for (int a = 0; a < rank; ++a) base.push_back(base_points(size, a, theta.dtype(), align_corners, coords));
  for (int row = 0; row < theta.size(1); ++row) {
    const auto entry = [&](int column) {
      const Tensor value = window(theta, {0, row, column}, {1, 1, 1}, {theta.size(0), 1, 1});
      // Spread out at once, so that every entry's gradient sums the same axes, and one kernel makes them all.
      return broadcast_to(reshape(value, with_size(filled(rank + 1, 1), 0, theta.size(0))),
                          joined(theta.size(0), size));
    };
    Tensor total = entry(0) * base[0];
    for (int a = 1; a < rank; ++a) total = total + entry(a) * base[a];
    rows.push_back(total + entry(rank));
  }
  return rows;
}

Tensors affine_coordinates(const Tensor& theta, const Shape& size, bool align_corners, Coords coords) {
  const int rank = rank_of(size);
  Tensors rows = affine_rows(theta, size, align_corners, coords);
  if (theta.size(1) > rank) {
    for (int a = 0; a < rank; ++a) rows[a] = guarded_quotient(rows[a], rows.back());
    rows.pop_back();
  }
  return rows;
}

/// Returns the image's number of spatial axes.
int check_sampler(const char* op, const Tensor& image, const SampleOptions& options) {
  check_sample_options(op, options);
  return rank_of(checked_image(op, image, options.layout).size);
}

void check_theta(const char* op, const Tensor& theta, const Shape& size) {
  const Shape& shape = floating_shape(op, "theta", theta);
  const int rank = rank_of(size);
  check_shape(op, size);
  if (shape.size() != 3 || shape[2] != rank + 1 || (shape[1] != rank && shape[1] != rank + 1)) {
    fail(op, "expected theta [N, {}, {}] or [N, {}, {}] for size {}, got shape {}", rank, rank + 1, rank + 1, rank + 1,
         size, shape);
  }
}

/// One [N, *size] tensor for each axis: a flow's components, or the coordinates of a grid or of theta.
Tensors coordinates_of(const SampleDefinition& sampler, const Tensor& positions, int rank) {
  const SampleOptions& options = sampler.options;
  if (sampler.source == PositionSource::affine)
    return affine_coordinates(positions, sampler.size, options.align_corners, options.coords);
  const int component_axis =
      sampler.source == PositionSource::flow && options.layout == Layout::channels_first ? 1 : -1;
  Tensors coordinates;
  for (int a = 0; a < rank; ++a) coordinates.push_back(select(positions, component_axis, a));
  return coordinates;
}

Tensors flow_starts(const SampleDefinition& sampler, DType dtype) {
  Tensors origins;
  for (int a = 0; sampler.source == PositionSource::flow && a < rank_of(sampler.size); ++a)
    origins.push_back(indices_along(sampler.size, a, dtype));
  return origins;
}

void check_sample_options(std::string_view op, const SampleOptions& options) {
  check_option(op, options.mode);
  check_option(op, options.padding);
  check_option(op, options.coords);
  if (options.mode == Mode::lanczos || options.mode == Mode::area)
    fail(op,
         "expected a mode of nearest, linear, cubic, spline or bspline, got one that only resize has; see antialias");
  if (options.antialias && options.mode == Mode::nearest)
    fail(op, "expected a mode that blends with antialias, got nearest");
}

Shape checked_grid(std::string_view op, const Tensor& grid, int rank) {
  const Shape& shape = floating_shape(op, "a grid", grid);
  if (shape.size() < 3 || shape.size() > 5 || shape[-1] != rank) {
    fail(op, "expected a grid [N, *out, {}] with 1 to 3 axes in out for an image of {} spatial axes, got shape {}",
         rank, rank, shape);
  }
  return spatial_shape(shape, Layout::channels_last);
}

Shape checked_sample_flow(std::string_view op, const Tensor& flow, int rank, Layout layout) {
  const Shape& shape = floating_shape(op, "a flow", flow);
  if (rank_of(shape) != rank + 2 || channel_count(shape, layout) != rank) {
    const bool is_first = layout == Layout::channels_first;
    fail(op, "expected a flow [N, {}{}{}] of rank {} for an image of {} spatial axes, got shape {}",
         is_first ? "" : "*out, ", rank, is_first ? ", *out" : "", rank + 2, rank, shape);
  }
  return spatial_shape(shape, layout);
}

std::string SampleDefinition::name() const { return name_of(source); }

void SampleDefinition::add_options(Key& key) const {
  key.add(source, options.mode, options.padding, options.fill, options.align_corners, options.coords, options.layout,
          size);
}

Tensor SampleDefinition::decompose(const Tensors& inputs) const {
  const Tensor &image = inputs[0], &positions = inputs[1];
  return sample_at(image, coordinates_of(*this, positions, image.rank() - 2), options,
                   flow_starts(*this, working_dtype(image.dtype(), positions.dtype())));
}

Tensor AffineGridDefinition::decompose(const Tensors& inputs) const {
  return stack(affine_coordinates(inputs[0], size, options.align_corners, options.coords), -1);
}

}  // namespace detail

using namespace detail;

Tensor grid_sample(const Tensor& image, const Tensor& grid, const SampleOptions& options) {
  constexpr const char* op = "grid_sample";
  const OpScope scope(op);
  const int rank = check_sampler(op, image, options);
  return call_sampler(PositionSource::grid, image, grid, checked_grid(op, grid, rank), options);
}

Tensor flow_sample(const Tensor& image, const Tensor& flow, const SampleOptions& options) {
  constexpr const char* op = "flow_sample";
  const OpScope scope(op);
  SampleOptions in_pixels = options;
  in_pixels.coords = Coords::pixel;
  const int rank = check_sampler(op, image, options);
  return call_sampler(PositionSource::flow, image, flow, checked_sample_flow(op, flow, rank, options.layout),
                      in_pixels);
}

Tensor affine_sample(const Tensor& image, const Tensor& theta, const Shape& size, const SampleOptions& options) {
  constexpr const char* op = "affine_sample";
  const OpScope scope(op);
  const int rank = check_sampler(op, image, options);
  if (rank_of(size) != rank) {
    fail(op, "expected a size of {} entries for an image {}, got {}; an image also has a batch axis and a channel axis",
         rank, image.shape(), size);
  }
  check_theta(op, theta, size);
  return call_sampler(PositionSource::affine, image, theta, size, options);
}

Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options) {
  constexpr const char* op = "affine_grid";
  const OpScope scope(op);
  check_option(op, options.coords);
  if (size.empty() || size.size() > 3) fail(op, "expected a size of 1 to 3 entries, got {}", size);
  check_theta(op, theta, size);
  const TensorType type{laid_out(theta.size(0), rank_of(size), size, Layout::channels_last), theta.dtype()};
  return call(std::make_shared<AffineGridDefinition>(options, size), {theta}, type, options.impl);
}

}  // namespace weft

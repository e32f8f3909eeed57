// grid_sample, affine_sample, flow_sample and affine_grid: their checks, and their coordinates in composed form.
#include "ops/sampling/samplers.hpp"

#include <memory>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"
#include "ops/sampling/sample_at.hpp"

namespace weft {
namespace detail {
namespace {

const char* name_of(PositionSource source) {
  if (source == PositionSource::grid) return "grid_sample";
  return source == PositionSource::affine ? "affine_sample" : "flow_sample";
}

/// 0, 1, 2, ... along axis `a` of `size`, x first, shaped to broadcast against [N, *size].
Tensor indices_along(const Shape& size, int a, DType dtype) {
  const int rank = rank_of(size);
  return reshape(arange(size[-1 - a], dtype), with_size(filled(rank + 1, 1), rank - a, size[-1 - a]));
}

Tensor base_points(const Shape& size, int a, DType dtype, bool align_corners, Coords coords) {
  Tensor i = indices_along(size, a, dtype);
  const auto n = static_cast<double>(size[-1 - a]);
  if (coords == Coords::pixel || (align_corners && n == 1)) return i;
  return align_corners ? 2 * i / (n - 1) - 1 : (2 * i + 1) / n - 1;
}

/// A quotient that is not finite has no gradient.
Tensor guarded_quotient(const Tensor& u, const Tensor& w) {
  const Tensor plain = u / w;
  return where(is_finite(plain), plain, make_leaf(plain, false));
}

/// One [N, *size] tensor for each axis.
Tensors affine_coordinates(const Tensor& theta, const Shape& size, bool align_corners, Coords coords) {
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
  if (theta.size(1) > rank) {
    for (int a = 0; a < rank; ++a) rows[a] = guarded_quotient(rows[a], rows.back());
    rows.pop_back();
  }
  return rows;
}

/// Returns the image's number of spatial axes.
int check_sampler(const char* op, const Tensor& image, const SampleOptions& options) {
  check_option(op, options.mode);
  check_option(op, options.padding);
  check_option(op, options.coords);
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
  return call(std::make_shared<SampleDefinition>(source, options, size), {image, positions}, type, options.impl);
}

}  // namespace

std::string SampleDefinition::name() const { return name_of(source); }

void SampleDefinition::add_options(Key& key) const {
  key.add(source, options.mode, options.padding, options.fill, options.align_corners, options.coords, options.layout,
          size);
}

Tensor SampleDefinition::decompose(const Tensors& inputs) const {
  const Tensor &image = inputs[0], &positions = inputs[1];
  if (source == PositionSource::affine) {
    return sample_at(image, affine_coordinates(positions, size, options.align_corners, options.coords), options);
  }
  const bool is_flow = source == PositionSource::flow;
  const int component_axis = is_flow && options.layout == Layout::channels_first ? 1 : -1;
  const DType working = working_dtype(image.dtype(), positions.dtype());
  Tensors coordinates, origins;
  for (int a = 0; a < image.rank() - 2; ++a) {
    coordinates.push_back(select(positions, component_axis, a));
    if (is_flow) origins.push_back(indices_along(size, a, working));
  }
  return sample_at(image, coordinates, options, origins);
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
  const Shape& shape = floating_shape(op, "a grid", grid);
  if (shape.size() < 3 || shape.size() > 5 || shape[-1] != rank) {
    fail(op, "expected a grid [N, *out, {}] with 1 to 3 axes in out for an image {}, got shape {}", rank, image.shape(),
         shape);
  }
  return call_sampler(PositionSource::grid, image, grid, spatial_shape(shape, Layout::channels_last), options);
}

Tensor flow_sample(const Tensor& image, const Tensor& flow, const SampleOptions& options) {
  constexpr const char* op = "flow_sample";
  const OpScope scope(op);
  SampleOptions in_pixels = options;
  in_pixels.coords = Coords::pixel;
  const int rank = check_sampler(op, image, options);
  const Shape& shape = floating_shape(op, "a flow", flow);
  if (rank_of(shape) != rank + 2 || channel_count(shape, options.layout) != rank) {
    const bool is_first = options.layout == Layout::channels_first;
    fail(op, "expected a flow [N, {}{}{}] of rank {} for an image {}, got shape {}", is_first ? "" : "*out, ", rank,
         is_first ? ", *out" : "", rank + 2, image.shape(), shape);
  }
  return call_sampler(PositionSource::flow, image, flow, spatial_shape(shape, options.layout), in_pixels);
}

Tensor affine_sample(const Tensor& image, const Tensor& theta, const Shape& size, const SampleOptions& options) {
  constexpr const char* op = "affine_sample";
  const OpScope scope(op);
  const int rank = check_sampler(op, image, options);
  if (rank_of(size) != rank) {
    fail(op, "expected a size of {} entries for an image {}, got {}", rank, image.shape(), size);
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

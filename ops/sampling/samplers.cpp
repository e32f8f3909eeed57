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

/// A quotient that is not finite has no gradient, where plain division would send 0 / 0 to theta.
Tensor guarded_quotient(const Tensor& u, const Tensor& w) {
  const Tensor plain = u / w, is_usable = is_finite(plain);
  return where(is_usable, where(is_usable, u, 0) / where(is_usable, w, 1), floor(plain));
}

/// One [N, *size] tensor for each axis.
Tensors affine_coordinates(const Tensor& theta, const Shape& size, bool align_corners, Coords coords) {
  const int rank = rank_of(size);
  Tensors base, rows;
  for (int a = 0; a < rank; ++a) base.push_back(base_points(size, a, theta.dtype(), align_corners, coords));
  for (int row = 0; row < theta.size(1); ++row) {
    const auto entry = [&](int column) {
      const Tensor value = window(theta, {0, row, column}, {1, 1, 1}, {theta.size(0), 1, 1});
      return reshape(value, with_size(filled(rank + 1, 1), 0, theta.size(0)));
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

template <class Enum>
void check_option(const char* op, Enum value, Enum last, const char* expected) {
  if (value < Enum{} || value > last) fail(op, "expected ", expected, ", got the value ", static_cast<int>(value));
}

void check_coords(const char* op, Coords coords) {
  check_option(op, coords, Coords::pixel, "coords normalized or pixel");
}

/// Returns the image's number of spatial axes.
int check_image(const char* op, const Tensor& image, const SampleOptions& options) {
  check_option(op, options.mode, Mode::cubic, "mode nearest, linear or cubic");
  check_option(op, options.padding, Padding::circular, "padding zeros, border, reflection or circular");
  check_option(op, options.layout, Layout::channels_last, "layout channels_first or channels_last");
  check_coords(op, options.coords);
  const Shape& shape = type_of(op, image).shape;
  if (shape.size() < 3 || shape.size() > 5) {
    fail(op, "expected an image ", options.layout == Layout::channels_first ? "[N, C, *size]" : "[N, *size, C]",
         " with 1 to 3 spatial axes, got shape ", shape);
  }
  if (numel(spatial_shape(shape, options.layout)) == 0) {
    fail(op, "expected an image with no empty spatial axis, got shape ", shape);
  }
  return rank_of(shape) - 2;
}

const Shape& floating_shape(const char* op, const char* role, const Tensor& positions) {
  const TensorType& type = type_of(op, positions);
  if (!is_floating(type.dtype)) fail(op, "expected ", role, " of dtype f32 or f64, got ", type.dtype);
  return type.shape;
}

void check_theta(const char* op, const Tensor& theta, const Shape& size) {
  const Shape& shape = floating_shape(op, "theta", theta);
  const int rank = rank_of(size);
  check_shape(op, size);
  if (shape.size() != 3 || shape[2] != rank + 1 || (shape[1] != rank && shape[1] != rank + 1)) {
    fail(op, "expected theta [N, ", rank, ", ", rank + 1, "] or [N, ", rank + 1, ", ", rank + 1, "] for size ", size,
         ", got shape ", shape);
  }
}

Tensor call_sampler(PositionSource source, const Tensor& image, const Tensor& positions, const Shape& size,
                    const SampleOptions& options) {
  const std::int64_t images = image.size(0), point_sets = positions.size(0);
  if (images != point_sets && images != 1 && point_sets != 1) {
    fail(name_of(source), "expected equal batch sizes, or 1 on either side, got shapes ", image.shape(), " and ",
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
  Tensors coordinates;
  for (int a = 0; a < image.rank() - 2; ++a) {
    const Tensor component = select(positions, component_axis, a);
    coordinates.push_back(is_flow ? indices_along(size, a, working) + component : component);
  }
  return sample_at(image, coordinates, options);
}

Tensor AffineGridDefinition::decompose(const Tensors& inputs) const {
  return stack(affine_coordinates(inputs[0], size, options.align_corners, options.coords), -1);
}

}  // namespace detail

using namespace detail;

Tensor grid_sample(const Tensor& image, const Tensor& grid, const SampleOptions& options) {
  constexpr const char* op = "grid_sample";
  const int rank = check_image(op, image, options);
  const Shape& shape = floating_shape(op, "a grid", grid);
  if (shape.size() < 3 || shape.size() > 5 || shape[-1] != rank) {
    fail(op, "expected a grid [N, *out, ", rank, "] with 1 to 3 axes in out for an image ", image.shape(),
         ", got shape ", shape);
  }
  return call_sampler(PositionSource::grid, image, grid, spatial_shape(shape, Layout::channels_last), options);
}

Tensor flow_sample(const Tensor& image, const Tensor& flow, const SampleOptions& options) {
  constexpr const char* op = "flow_sample";
  SampleOptions in_pixels = options;
  in_pixels.coords = Coords::pixel;
  const int rank = check_image(op, image, options);
  const Shape& shape = floating_shape(op, "a flow", flow);
  if (rank_of(shape) != rank + 2 || channel_count(shape, options.layout) != rank) {
    const bool is_first = options.layout == Layout::channels_first;
    fail(op, "expected a flow [N, ", is_first ? "" : "*out, ", rank, is_first ? ", *out" : "", "] of rank ", rank + 2,
         " for an image ", image.shape(), ", got shape ", shape);
  }
  return call_sampler(PositionSource::flow, image, flow, spatial_shape(shape, options.layout), in_pixels);
}

Tensor affine_sample(const Tensor& image, const Tensor& theta, const Shape& size, const SampleOptions& options) {
  constexpr const char* op = "affine_sample";
  const int rank = check_image(op, image, options);
  if (rank_of(size) != rank) {
    fail(op, "expected a size of ", rank, " entries for an image ", image.shape(), ", got ", size);
  }
  check_theta(op, theta, size);
  return call_sampler(PositionSource::affine, image, theta, size, options);
}

Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options) {
  constexpr const char* op = "affine_grid";
  check_coords(op, options.coords);
  if (size.empty() || size.size() > 3) fail(op, "expected a size of 1 to 3 entries, got ", size);
  check_theta(op, theta, size);
  const TensorType type{laid_out(theta.size(0), rank_of(size), size, Layout::channels_last), theta.dtype()};
  return call(std::make_shared<AffineGridDefinition>(options, size), {theta}, type, options.impl);
}

}  // namespace weft

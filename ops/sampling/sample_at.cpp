// Sampling from primitives: each axis turns its coordinate into taps, and the taps are blended axis by axis.
// Whatever does not depend on the channel keeps a channel axis of size 1, so it is computed once for all channels.
#include "ops/sampling/sample_at.hpp"

#include <limits>
#include <vector>

#include <weft/creation.hpp>

#include "ops/sampling/blender.hpp"
#include "ops/sampling/samplers.hpp"

namespace weft::detail {
namespace {

Tensors keys_weights(const Tensor& t, const Tensor& s) {
  const auto inner = [](const Tensor& d) { return ((keys_a + 2) * d - (keys_a + 3)) * d * d + 1; };
  const Tensor outer = keys_a * t * s;
  return {outer * s, inner(t), inner(s), outer * t};
}

/// One spatial axis of the image.
struct Axis {
  const SampleOptions& options;
  std::int64_t size, stride;
  DType index_dtype;
  Tensor origin;  ///< The pixel from which positions count. If it holds nothing, that is pixel 0.

  Tensor absolute(const Tensor& p) const { return holds_value(origin) ? p + origin : p; }
  Tensor relative(const Tensor& p) const { return holds_value(origin) ? p - origin : p; }
  Tensor last(const Tensor& like) const { return constant(static_cast<double>(size - 1), like.dtype()); }

  Tensor to_pixels(const Tensor& coordinate) const {
    if (options.coords == Coords::pixel) return coordinate;
    const auto [scale, offset] = pixel_mapping(size, options.align_corners);
    if (scale == 0) return zeros(coordinate.shape(), coordinate.dtype());
    const Tensor scaled = (coordinate + 1) * scale;
    return offset == 0 ? scaled : scaled + offset;
  }

  Tensor unless_inside(const Tensor& p, const Tensor& padded) const {
    return where((p >= 0) & (p <= last(p)), p, padded);
  }
  static Tensor wrapped(const Tensor& p, double period) { return p - floor(p / period) * period; }

  /// For an absolute position outside the image.
  Tensor mirrored(const Tensor& p) const {
    const double low = options.align_corners ? 0 : -0.5;
    const auto span = static_cast<double>(options.align_corners ? size - 1 : size);
    const Tensor phase = wrapped(p - low, 2 * span);
    return where(phase < constant(span, p.dtype()), phase, 2 * span - phase) + low;
  }

  bool pads_position() const {
    return taps_along_an_axis(options.mode) < 4 &&
           (options.padding == Padding::border || options.padding == Padding::reflection);
  }

  /// Finite, and without slope where any of the sample's coordinates is NaN.
  Tensor position(const Tensor& coordinate, const Tensor& is_number) const {
    Tensor p = to_pixels(coordinate);
    if (!pads_position()) return where(is_number, clamp(p, -position_bound, position_bound), 0);
    const Tensor low = relative(constant(0, p.dtype())), high = relative(last(p));
    if (options.padding == Padding::reflection && size > 1) {
      p = clamp(p, -position_bound, position_bound);
      p = where((p >= low) & (p <= high), p, relative(mirrored(absolute(p))));
    }
    // Unlike clamp, this has slope 0 on the first and last centre.
    return where((p > low) & is_number, where(p < high, p, high), low);
  }

  /// The pixel that `centre`, a whole number, reads. A padded position's `is_upper` tap may lie past the edge.
  Pixel pixel(Tensor centre, bool is_upper = false) const {
    if (options.padding == Padding::circular) {
      centre = unless_inside(centre, wrapped(centre, static_cast<double>(size)));
    } else if (options.padding == Padding::reflection && !pads_position() && size > 1) {
      centre = unless_inside(centre, mirrored(centre));
    }
    const Tensor index = cast(centre, index_dtype);
    const Tensor safe = clamp(index, 0, size - 1);
    const bool may_be_outside = options.padding == Padding::zeros || (pads_position() && is_upper);
    return {stride == 1 ? safe : safe * stride, may_be_outside ? equal(index, safe) : Tensor()};
  }

  std::vector<WeightedPixel> taps(const Tensor& p) const {
    if (options.mode == Mode::nearest) return {{pixel(absolute(round(p))), Tensor()}};
    const Tensor whole = floor(p), cell = absolute(whole), t = p - whole, s = 1 - t;
    if (options.mode == Mode::linear) return {{pixel(cell), s}, {pixel(cell + 1, true), t}};
    const Tensors weights = options.mode == Mode::bspline ? bspline_weights(t) : keys_weights(t, s);
    return {{pixel(cell - 1), weights[0]},
            {pixel(cell), weights[1]},
            {pixel(cell + 1), weights[2]},
            {pixel(cell + 2), weights[3]}};
  }
};

/// The samples are flattened to one axis, and have one channel.
struct SampleTaps {
  std::vector<std::vector<WeightedPixel>> by_axis;
  Tensor is_number;
};

SampleTaps find_taps(const Shape& in, const Tensors& coordinates, const SampleOptions& options, const Tensors& origins,
                     DType working) {
  const Shape out = part(coordinates[0].shape(), 1);
  const auto flattened = [&](const Tensor& x) {
    return reshape(x, laid_out(x.size(0), 1, numel(out), options.layout));
  };
  Tensors flat;
  SampleTaps taps;
  for (const Tensor& coordinate : coordinates) {
    flat.push_back(cast(flattened(coordinate), working));
    taps.is_number = both(taps.is_number, equal(flat.back(), flat.back()));
  }
  const DType index_dtype = numel(in) <= std::numeric_limits<std::int32_t>::max() ? DType::i32 : DType::i64;
  const Shape strides = strides_of(in);
  for (int a = 0; a < rank_of(in); ++a) {
    Tensor origin = origins.empty() ? Tensor() : flattened(broadcast_to(origins[a], joined(1, out)));
    // Ties go to the even pixel, so they count from one.
    if (holds_value(origin) && options.mode == Mode::nearest) {
      const Tensor even = 2 * floor(origin * 0.5);
      flat[a] = flat[a] + (origin - even);
      origin = even;
    }
    const Axis axis{options, in[-1 - a], strides[-1 - a], index_dtype, origin};
    taps.by_axis.push_back(axis.taps(axis.position(flat[a], taps.is_number)));
  }
  return taps;
}

}  // namespace

Tensors bspline_weights(const Tensor& t) {
  const auto inner = [](const Tensor& d) { return (0.5 * d - 1) * d * d + 2.0 / 3; };
  const auto outer = [](const Tensor& d) { return d * d * d * (1.0 / 6); };
  const Tensor s = 1 - t;
  return {outer(s), inner(t), inner(s), outer(t)};
}

Tensor sample_at(const Tensor& image, const Tensors& coordinates, const SampleOptions& options,
                 const Tensors& origins) {
  const Layout layout = options.layout;
  const Shape in = spatial_shape(image.shape(), layout), out = part(coordinates[0].shape(), 1);
  const std::int64_t channels = channel_count(image.shape(), layout), point_sets = coordinates[0].size(0);
  const std::int64_t batch = image.size(0) == 1 ? point_sets : image.size(0);
  const DType working = working_dtype(image.dtype(), coordinates[0].dtype());
  const DType result = options.mode == Mode::nearest ? image.dtype() : working;

  auto [taps, is_number] = find_taps(in, coordinates, options, origins, working);
  const Blender blender{.pixels = reshape(image, laid_out(image.size(0), channels, numel(in), layout)),
                        .pixel_axis = layout == Layout::channels_first ? 2 : 1,
                        .shape = laid_out(batch, channels, numel(out), layout),
                        .outside = constant(options.padding == Padding::zeros ? options.fill : 0, result),
                        .taps = std::move(taps)};

  const double no_value = is_floating(result) ? std::numeric_limits<double>::quiet_NaN() : options.fill;
  const Tensor values = where(is_number, blender.blend(in.size()), constant(no_value, result));
  return reshape(values, laid_out(batch, channels, out, layout));
}

Tensor splat_at(const Tensor& values, const Shape& size, const Tensors& coordinates, const SampleOptions& options,
                const Tensors& origins) {
  const Layout layout = options.layout;
  const std::int64_t channels = channel_count(values.shape(), layout);
  const std::int64_t batch = values.size(0) == 1 ? coordinates[0].size(0) : values.size(0);
  const std::int64_t samples = numel(part(coordinates[0].shape(), 1));

  auto [taps, is_number] = find_taps(size, coordinates, options, origins, values.dtype());
  Blender blender{.pixels = constant(0, values.dtype(), laid_out(batch, channels, numel(size), layout)),
                  .pixel_axis = layout == Layout::channels_first ? 2 : 1,
                  .shape = laid_out(batch, channels, samples, layout),
                  .outside = constant(0, values.dtype()),
                  .taps = std::move(taps)};
  const Tensor flat = reshape(values, laid_out(values.size(0), channels, samples, layout));
  blender.spread(where(is_number, flat, blender.outside), size.size());
  return reshape(blender.pixels, laid_out(batch, channels, size, layout));
}

}  // namespace weft::detail

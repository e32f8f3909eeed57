#include "ops/sampling/antialias.hpp"

#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include <weft/creation.hpp>

#include "ops/sampling/blender.hpp"

namespace weft::detail {
namespace {

/// Level 1 has the weights 0.185, 0.63 and 0.185, which come closest to a mean over two pixels.
constexpr double first_level_sigma = 0.639;
constexpr double least_square = 1e-6;

struct Spacing {
  Tensors vector;
  Tensor square;

  void add(const Tensor& part) {
    vector.push_back(part);
    square = holds_value(square) ? square + part * part : part * part;
  }
};

Spacing either(const Tensor& is_first, const Spacing& first, const Spacing& second) {
  Spacing spacing = {{}, where(is_first, first.square, second.square)};
  for (std::size_t a = 0; a < first.vector.size(); ++a)
    spacing.vector.push_back(where(is_first, first.vector[a], second.vector[a]));
  return spacing;
}

// Mostly the shorter of the two, so that a jump in a flow blurs neither side of it. A plain choice would leave the
// gradient of every affine grid to rounding.
Spacing spacing_along(const Tensors& pixels, int axis) {
  const std::int64_t size = pixels[0].size(axis);
  const Tensor places = arange(size, DType::i32);
  const auto spacing_from = [&](const Tensor& first) {
    const Tensor index =
        broadcast_to(reshape(first, with_size(filled(pixels[0].rank(), 1), axis, size)), pixels[0].shape());
    Spacing spacing;
    for (const Tensor& p : pixels) spacing.add(take(p, axis, index + 1) - take(p, axis, index));
    const Tensor is_step = spacing.square < Antialias::no_step;
    for (Tensor& part : spacing.vector) part = where(is_step, part, 0);
    spacing.square = where(is_step, spacing.square + least_square, Antialias::no_step);
    return spacing;
  };
  const Spacing back = spacing_from(maximum(places - 1, 0)), ahead = spacing_from(minimum(places, size - 2));
  const Tensor share = back.square / (back.square + ahead.square);
  const Tensor share_ahead = square(share) / (square(share) + square(1 - share));
  Spacing spacing;
  for (std::size_t a = 0; a < pixels.size(); ++a)
    spacing.add(back.vector[a] + share_ahead * (ahead.vector[a] - back.vector[a]));
  return spacing;
}

struct Footprint {
  Tensor length, width;  ///< In pixels, and at least 1.
  Tensors spacing;       ///< From one tap to the next.
};

std::optional<Footprint> footprint_of(const Tensors& pixels, double widest) {
  std::optional<Spacing> longest;
  Tensor next_square;
  for (int axis = 1; axis < pixels[0].rank(); ++axis) {
    if (pixels[0].size(axis) < 2) continue;
    const Spacing spacing = spacing_along(pixels, axis);
    if (longest) {
      const Tensor shorter = minimum(longest->square, spacing.square);
      next_square = holds_value(next_square) ? maximum(next_square, shorter) : shorter;
    }
    longest = longest ? either(spacing.square > longest->square, spacing, *longest) : spacing;
  }
  if (!longest) return {};
  Footprint footprint = {sqrt(maximum(longest->square, 1)), {}, {}};
  if (pixels.size() == 1) return Footprint{footprint.length, minimum(footprint.length, widest), {}};
  const Tensor least_width = footprint.length * (1.0 / Antialias::taps_along_length);
  footprint.width =
      clamp(holds_value(next_square) ? maximum(sqrt(maximum(next_square, 1)), least_width) : least_width, 1, widest);
  // A round footprint has no long axis, so the taps close up before it is round.
  const Tensor share = relu(1 - Antialias::least_length * footprint.width / footprint.length) *
                       (1.0 / (Antialias::taps_along_length - 1));
  for (const Tensor& part : longest->vector) footprint.spacing.push_back(where(share > 0, part * share, 0));
  return footprint;
}

/// Converted here, since not every device has f64.
Tensor as_table(const std::vector<double>& entries, const Shape& shape, DType dtype) {
  const auto as = [&]<class T>(T) { return from_data(std::vector<T>(entries.begin(), entries.end()), shape); };
  return is_floating(dtype) ? visit_floating(dtype, as) : dtype == DType::i32 ? as(std::int32_t{}) : as(std::int64_t{});
}

/// All levels of an image, one after the other along the flattened pixels' axis.
class Pyramid {
 public:
  Pyramid(const Tensor& image, const SampleOptions& options)
      : options_(options), size_(spatial_shape(image.shape(), options.layout)) {
    levels_ = {image};
    for (const PyramidLevel& level : pyramid_levels(size_, options))
      levels_.push_back(filter_axes(level.filter, levels_[level.source]));
    Tensors flat;
    for (const Tensor& level : levels_)
      flat.push_back(reshape(level, laid_out(level.size(0), channel_count(level.shape(), options.layout),
                                             pixels_in(level), options.layout)));
    pixels_ = concat(flat, pixel_axis());
    index_dtype_ = std::in_range<std::int32_t>(pixels_.size(pixel_axis())) ? DType::i32 : DType::i64;
  }

  int top() const { return static_cast<int>(levels_.size()) - 1; }

  /// The entry for each sample's level.
  Tensor by_level(const Tensor& level, DType dtype, const auto& entry_of) const {
    std::vector<double> entries;
    for (int k = 0; k <= top(); ++k) entries.push_back(static_cast<double>(entry_of(k)));
    const Shape shape = with_size(filled(3, 1), pixel_axis(), top() + 1);
    return take(as_table(entries, shape, dtype), pixel_axis(), level);
  }

  /// Linear samples of those levels, at positions in the image's own pixels, in the flattened `shape`.
  Tensor sample(const Tensor& level, const Tensors& positions, const Shape& shape) const {
    const DType dtype = pixels_.dtype();
    Blender blender = {pixels_, pixel_axis(), shape,
                       constant(options_.padding == Padding::zeros ? options_.fill : 0, dtype)};
    for (int a = 0; a < rank_of(size_); ++a) {
      const auto size_at = [&](int k) { return size_of_level(k)[-1 - a]; };
      const Tensor size = by_level(level, dtype, size_at);
      const Tensor stride =
          a == 0 ? Tensor()
                 : by_level(level, index_dtype_, [&](int k) { return strides_of(size_of_level(k))[-1 - a]; });
      const Tensor p =
          (folded(positions[a], size_[-1 - a]) + 0.5) * (size * (1.0 / static_cast<double>(size_[-1 - a]))) - 0.5;
      const Tensor cell = floor(p), t = p - cell;
      blender.taps.push_back({{pixel_at(cell, size, stride), 1 - t}, {pixel_at(cell + 1, size, stride), t}});
    }
    const Tensor start = by_level(level, index_dtype_, [&](int k) {
      std::int64_t before = 0;
      for (int finer = 0; finer < k; ++finer) before += pixels_in(levels_[finer]);
      return before;
    });
    return blender.blend(size_.size(), {start, {}});
  }

 private:
  int pixel_axis() const { return options_.layout == Layout::channels_first ? 2 : 1; }
  Shape size_of_level(int k) const { return spatial_shape(levels_[k].shape(), options_.layout); }
  std::int64_t pixels_in(const Tensor& level) const { return numel(spatial_shape(level.shape(), options_.layout)); }

  // A mirror stands at the same place for every level, so it is applied once, and the levels have a border.
  Tensor folded(const Tensor& position, std::int64_t size) const {
    const Tensor p = clamp(position, -position_bound, position_bound);
    if (options_.padding != Padding::reflection || size == 1) return p;
    const double low = options_.align_corners ? 0 : -0.5;
    const auto span = static_cast<double>(options_.align_corners ? size - 1 : size);
    const Tensor phase = p - low - floor((p - low) / (2 * span)) * (2 * span);
    return where(phase < span, phase, 2 * span - phase) + low;
  }

  Pixel pixel_at(Tensor centre, const Tensor& size, const Tensor& stride) const {
    if (options_.padding == Padding::circular) centre = centre - floor(centre / size) * size;
    // As integers, since past 2^24 the last index may round up in f32.
    const Tensor index = cast(centre, index_dtype_), safe = clamp(index, 0, cast(size, index_dtype_) - 1);
    return {holds_value(stride) ? safe * stride : safe,
            options_.padding == Padding::zeros ? equal(index, safe) : Tensor()};
  }

  const SampleOptions& options_;
  Shape size_;
  Tensors levels_;
  Tensor pixels_;
  DType index_dtype_;
};

/// `pixels` has one [N, *out] tensor of positions for each axis of the image, x first, in plain's dtype.
Tensor antialiased(const Tensor& plain, const Tensor& image, const Tensors& pixels, const SampleOptions& options) {
  if (plain.numel() == 0) return plain;
  const Pyramid pyramid(as_dtype(image, plain.dtype()), options);
  const std::optional<Footprint> footprint = footprint_of(pixels, std::ldexp(1.0, pyramid.top()));
  if (!footprint) return plain;
  const std::int64_t samples = numel(part(pixels[0].shape(), 1));
  const auto flat = [&](const Tensor& x) { return reshape(x, laid_out(x.size(0), 1, samples, options.layout)); };
  const Shape shape = laid_out(plain.size(0), channel_count(plain.shape(), options.layout), samples, options.layout);

  const Tensor width = flat(footprint->width);
  const Tensor level = clamp(cast(log(width) * (1 / std::numbers::ln2), DType::i32), 0, pyramid.top() - 1);
  const Tensor coarser_share =
      width * pyramid.by_level(level, plain.dtype(), [](int k) { return std::ldexp(1.0, -k); }) - 1;
  const int taps = footprint->spacing.empty() ? 1 : Antialias::taps_along_length;
  Tensor total;
  for (int tap = 0; tap < taps; ++tap) {
    Tensors positions;
    const double offset = tap - (taps - 1) / 2.0;
    for (std::size_t a = 0; a < pixels.size(); ++a)
      positions.push_back(flat(offset == 0 ? pixels[a] : pixels[a] + offset * footprint->spacing[a]));
    const Tensor finer = pyramid.sample(level, positions, shape);
    const Tensor blend = finer + coarser_share * (pyramid.sample(level + 1, positions, shape) - finer);
    total = tap == 0 ? blend : total + blend;
  }
  const Tensor mix = minimum((flat(footprint->length) - Antialias::least_length) * (1 / Antialias::fading_length), 1),
               unfiltered = reshape(plain, shape);
  return reshape(where(mix > 0, unfiltered + mix * (total * (1.0 / taps) - unfiltered), unfiltered), plain.shape());
}

}  // namespace

std::vector<PyramidLevel> pyramid_levels(const Shape& size, const SampleOptions& options) {
  const auto level = [&](int source, Separable::Op op, const Shape& from, const Shape& to, const auto& rule) {
    std::vector<AxisFilter> axes;
    axes.reserve(from.size());
    for (int axis = 0; axis < rank_of(from); ++axis) axes.push_back({from[axis], to[axis], rule});
    return PyramidLevel{source, {op, options.layout, std::move(axes)}, to};
  };
  const Padding edge = options.padding == Padding::circular ? Padding::circular : Padding::border;
  std::vector levels = {
      level(0, Separable::Op::gaussian_blur, size, size, SlidingMean{3, 1, 1, edge, first_level_sigma})};
  while (numel(levels.back().size) > 1) {
    const Shape from = levels.back().size;
    Shape to = from;
    for (int axis = 0; axis < rank_of(to); ++axis) to = with_size(to, axis, divide_up(to[axis], 2));
    const int finer = static_cast<int>(levels.size());
    levels.push_back(level(finer == 1 ? 0 : finer, Separable::Op::resize, from, to,
                           Interpolation{Mode::linear, Align::half_pixel, true}));
  }
  return levels;
}

Tensor Antialias::decompose(const Tensors& inputs) const {
  const SampleOptions& options = sampler->options;
  const Shape in = spatial_shape(inputs[0].shape(), options.layout);
  Tensors pixels = coordinates_of(*sampler, inputs[1], rank_of(in));
  for (int a = 0; a < rank_of(in); ++a) {
    pixels[a] = as_dtype(pixels[a], inputs[2].dtype());
    const auto [scale, offset] = pixel_mapping(in[-1 - a], options.align_corners);
    if (options.coords == Coords::normalized) pixels[a] = (pixels[a] + 1) * scale + offset;
    if (sampler->source == PositionSource::flow) pixels[a] += indices_along(sampler->size, a, inputs[2].dtype());
  }
  return antialiased(inputs[2], inputs[0], pixels, options);
}

}  // namespace weft::detail

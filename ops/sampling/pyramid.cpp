#include "ops/sampling/pyramid.hpp"

#include <numbers>
#include <utility>

#include <weft/creation.hpp>

#include "ops/sampling/samplers.hpp"

namespace weft::detail {
namespace {

/// Level 1 has the weights 0.185, 0.63 and 0.185, which come closest to a mean over two pixels.
constexpr double first_level_sigma = 0.639;

/// Converted here, since not every device has f64.
Tensor as_table(const std::vector<double>& entries, const Shape& shape, DType dtype) {
  const auto as = [&]<class T>(T) { return from_data(std::vector<T>(entries.begin(), entries.end()), shape); };
  return is_floating(dtype) ? visit_floating(dtype, as) : dtype == DType::i32 ? as(std::int32_t{}) : as(std::int64_t{});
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

Pyramid::Pyramid(const Tensor& image, const SampleOptions& options)
    : options_(options), size_(spatial_shape(image.shape(), options.layout)) {
  levels_ = {image};
  for (const PyramidLevel& level : pyramid_levels(size_, options))
    levels_.push_back(filter_axes(level.filter, levels_[level.source]));
  Tensors flat;
  for (const Tensor& level : levels_)
    flat.push_back(reshape(level, laid_out(level.size(0), channel_count(level.shape(), options.layout),
                                           numel(spatial_shape(level.shape(), options.layout)), options.layout)));
  pixels_ = concat(flat, pixel_axis());
  index_dtype_ = std::in_range<std::int32_t>(pixels_.size(pixel_axis())) ? DType::i32 : DType::i64;
}

Tensor Pyramid::by_level(const Tensor& level, DType dtype, const auto& entry_of) const {
  std::vector<double> entries;
  for (int k = 0; k <= top(); ++k) entries.push_back(static_cast<double>(entry_of(k)));
  const Shape shape = with_size(filled(3, 1), pixel_axis(), top() + 1);
  return take(as_table(entries, shape, dtype), pixel_axis(), level);
}

Tensor Pyramid::read(const Tensor& width, const Tensors& positions, const Shape& shape) const {
  const Tensor level = clamp(cast(log(width) * (1 / std::numbers::ln2), DType::i32), 0, top() - 1);
  const Tensor coarser_share = width * by_level(level, width.dtype(), [](int k) { return std::ldexp(1.0, -k); }) - 1;
  const Tensor finer = sample(level, positions, shape);
  return finer + coarser_share * (sample(level + 1, positions, shape) - finer);
}

Tensor Pyramid::sample(const Tensor& level, const Tensors& positions, const Shape& shape) const {
  const DType dtype = pixels_.dtype();
  Blender blender = {pixels_, pixel_axis(), shape,
                     constant(options_.padding == Padding::zeros ? options_.fill : 0, dtype)};
  for (int a = 0; a < rank_of(size_); ++a) {
    const auto size_at = [&](int k) { return size_of_level(k)[-1 - a]; };
    const Tensor size = by_level(level, dtype, size_at);
    const Tensor stride =
        a == 0 ? Tensor() : by_level(level, index_dtype_, [&](int k) { return strides_of(size_of_level(k))[-1 - a]; });
    const Tensor p =
        (folded(positions[a], size_[-1 - a]) + 0.5) * (size * (1.0 / static_cast<double>(size_[-1 - a]))) - 0.5;
    const Tensor cell = floor(p), t = p - cell;
    blender.taps.push_back({{pixel_at(cell, size, stride), 1 - t}, {pixel_at(cell + 1, size, stride), t}});
  }
  const Tensor start = by_level(level, index_dtype_, [&](int k) {
    std::int64_t before = 0;
    for (int finer = 0; finer < k; ++finer) before += numel(size_of_level(finer));
    return before;
  });
  return blender.blend(size_.size(), {start, {}});
}

// A mirror stands at the same place for every level, so it is applied once, and the levels have a border.
Tensor Pyramid::folded(const Tensor& position, std::int64_t size) const {
  const Tensor p = clamp(position, -position_bound, position_bound);
  if (options_.padding != Padding::reflection || size == 1) return p;
  const double low = options_.align_corners ? 0 : -0.5;
  const auto span = static_cast<double>(options_.align_corners ? size - 1 : size);
  const Tensor phase = p - low - floor((p - low) / (2 * span)) * (2 * span);
  return where(phase < span, phase, 2 * span - phase) + low;
}

Pixel Pyramid::pixel_at(Tensor centre, const Tensor& size, const Tensor& stride) const {
  if (options_.padding == Padding::circular) centre = centre - floor(centre / size) * size;
  // As integers, since past 2^24 the last index may round up in f32.
  const Tensor index = cast(centre, index_dtype_), safe = clamp(index, 0, cast(size, index_dtype_) - 1);
  return {holds_value(stride) ? safe * stride : safe,
          options_.padding == Padding::zeros ? equal(index, safe) : Tensor()};
}

}  // namespace weft::detail

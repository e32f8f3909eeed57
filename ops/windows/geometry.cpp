#include "ops/windows/geometry.hpp"

#include <algorithm>

#include "ops/layout.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

/// Keeps the product of two options, and so every position, within 64 bits.
constexpr std::int64_t max_option = std::int64_t{1} << 31;

Shape per_axis(std::string_view op, const char* name, const Shape& values, int rank, std::int64_t lowest) {
  if (values.size() != 1 && rank_of(values) != rank) {
    fail(op, "expected a ", name, " with one entry, or one for each of ", rank, " spatial axes, got ", values);
  }
  for (const std::int64_t value : values) {
    if (value < lowest || value > max_option) {
      fail(op, "expected a ", name, " from ", lowest, " to ", max_option, ", got ", values);
    }
  }
  return values.size() == 1 ? filled(rank, values[0]) : values;
}

}  // namespace

Shape ImageShape::whole() const { return laid_out(batch, channels, size, layout); }

ImageShape image_shape(const Shape& shape, Layout layout) {
  return {shape[0], channel_count(shape, layout), spatial_shape(shape, layout), layout};
}

ImageShape image_shape(std::string_view op, const Tensor& image, Layout layout) {
  const Shape& shape = type_of(op, image).shape;
  if (layout != Layout::channels_first && layout != Layout::channels_last) {
    fail(op, "expected a layout of channels_first or channels_last, got ", static_cast<int>(layout));
  }
  if (shape.size() < 3 || shape.size() > 5) {
    fail(op, "expected a tensor ", layout == Layout::channels_first ? "[N, C, *size]" : "[N, *size, C]",
         " with 1 to 3 spatial axes, got ", shape);
  }
  const ImageShape result = image_shape(shape, layout);
  if (numel(result.size) == 0) fail(op, "expected no empty spatial axis, got ", shape);
  return result;
}

void check_spatial_size(std::string_view op, const Shape& size, int rank) {
  if (rank_of(size) != rank) fail(op, "expected a size for each of ", rank, " spatial axes, got ", size);
  if (*std::ranges::min_element(size) < 1) fail(op, "expected a positive size, got ", size);
  check_shape(op, size);
}

Shape Windows::shape(std::int64_t WindowAxis::* field) const {
  return part({axes[0].*field, axes[1].*field, axes[2].*field}, 3 - rank);
}

void Windows::add_to(Key& key) const {
  for (const WindowAxis& axis : axes) {
    key.add(axis.size, axis.count, axis.window, axis.stride, axis.dilation, axis.before);
  }
}

Windows lay_windows(std::string_view op, const ImageShape& image, const WindowOptions& options) {
  const int rank = rank_of(image.size);
  const Shape window = per_axis(op, "window", options.window, rank, 1);
  const Shape stride = per_axis(op, "stride", options.stride, rank, 1);
  const Shape dilation = per_axis(op, "dilation", options.dilation, rank, 1);
  const Shape padding = per_axis(op, "padding", options.padding, rank, 0);
  if (options.same && padding != filled(rank, 0)) {
    fail(op, "expected no padding together with same, got ", options.padding);
  }

  Windows windows{rank, {}};
  for (int i = 0; i < rank; ++i) {
    WindowAxis& axis = windows.axes[3 - rank + i];
    axis = {image.size[i], 0, window[i], stride[i], dilation[i], padding[i]};
    const std::int64_t reach = (axis.window - 1) * axis.dilation + 1;
    if (options.same) {
      axis.count = divide_up(axis.size, axis.stride);
      axis.before = std::max<std::int64_t>((axis.count - 1) * axis.stride + reach - axis.size, 0) / 2;
      continue;
    }
    const std::int64_t padded = axis.size + 2 * axis.before;
    if (reach > padded) {
      fail(op, "expected a window that fits the size ", image.size, " with padding ", padding, ", got window ", window,
           " with dilation ", dilation);
    }
    axis.count = (padded - reach) / axis.stride + 1;
  }
  check_shape(op, joined(joined({image.batch, image.channels}, window), windows.shape(&WindowAxis::count)));
  return windows;
}

}  // namespace weft::detail

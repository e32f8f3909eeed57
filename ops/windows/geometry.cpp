#include "ops/windows/geometry.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {

Shape Windows::shape(std::int64_t WindowAxis::* field) const {
  return part({axes[0].*field, axes[1].*field, axes[2].*field}, 3 - rank);
}

void Windows::add_to(Key& key) const {
  for (const WindowAxis& axis : axes) {
    key.add(axis.size, axis.count, axis.window, axis.stride, axis.dilation, axis.before);
  }
}

Axes channels_to_back(int rank) {
  Axes axes = 0;
  for (int axis = 2; axis < rank; ++axis) axes = appended(axes, axis);
  return appended(axes, 1);
}

Axes channels_to_front(int rank) {
  Axes axes = {0, rank - 1};
  for (int axis = 1; axis < rank - 1; ++axis) axes = appended(axes, axis);
  return axes;
}

Windows lay_windows(std::string_view op, const ImageShape& image, const WindowOptions& options) {
  const int rank = rank_of(image.size);
  const Shape window = per_axis(op, "window", options.window, rank, 1);
  const Shape stride = per_axis(op, "stride", options.stride, rank, 1);
  const Shape dilation = per_axis(op, "dilation", options.dilation, rank, 1);
  const Shape padding = per_axis(op, "padding", options.padding, rank, 0);
  if (options.same && padding != filled(rank, 0)) {
    fail(op, "expected no padding together with same, got {}", options.padding);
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
      fail(op, "expected a window that fits the size {} with padding {}, got window {} with dilation {}", image.size,
           padding, window, dilation);
    }
    axis.count = (padded - reach) / axis.stride + 1;
  }
  check_shape(op, joined(joined({image.batch, image.channels}, window), windows.shape(&WindowAxis::count)));
  return windows;
}

}  // namespace weft::detail

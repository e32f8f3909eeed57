#include <vector>

#include <weft/filters.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/definitions.hpp"
#include "ops/windows/separable.hpp"

namespace weft::detail {

Tensor MaxPool::decompose(const Tensors& inputs) const {
  const Tensor& image = inputs[0];
  // Border padding only repeats pixels of the same window, in their order, so it changes no first maximum.
  const Tensor patches =
      reshape(gather_patches(image, windows, Layout::channels_first, Padding::border),
              {image.size(0) * image.size(1), windows.total(&WindowAxis::window), windows.total(&WindowAxis::count)});
  // Only a gradient asks which maximum it was. With one reader, the patches are never stored.
  const Tensor maxima =
      is_floating(image.dtype()) ? take(patches, 1, unsqueeze(argmax(patches, 1), 1)) : max(patches, 1);
  return reshape(maxima, joined(part(image.shape(), 0, 2), windows.shape(&WindowAxis::count)));
}

}  // namespace weft::detail

namespace weft {

using namespace detail;

namespace {

Windows pool_windows(std::string_view op, const Tensor& image, const Shape& window, const PoolOptions& options) {
  const Windows windows = lay_windows(op, checked_image(op, image),
                                      {window, options.stride.empty() ? window : options.stride, 1, options.padding});
  for (const WindowAxis& axis : windows.axes) {
    if (2 * axis.before > axis.window) {
      fail(op, "expected a padding of at most half the window {}, got {}", window, options.padding);
    }
  }
  return windows;
}

}  // namespace

Tensor max_pool(const Tensor& image, const Shape& window, const PoolOptions& options) {
  const Windows windows = pool_windows("max_pool", image, window, options);
  return call(std::make_shared<MaxPool>(windows), {image},
              {joined(part(image.shape(), 0, 2), windows.shape(&WindowAxis::count)), image.dtype()});
}

Tensor avg_pool(const Tensor& image, const Shape& window, const PoolOptions& options) {
  const Windows windows = pool_windows("avg_pool", image, window, options);
  std::vector<AxisFilter> axes;
  for (int i = 3 - windows.rank; i < 3; ++i) {
    const WindowAxis& axis = windows.axes[i];
    axes.push_back({axis.size, axis.count, SlidingMean{axis.window, axis.stride, axis.before, Padding::zeros}});
  }
  return filter_axes({Separable::Op::avg_pool, Layout::channels_first, std::move(axes)}, image);
}

}  // namespace weft

#include <vector>

#include <weft/filters.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/definitions.hpp"
#include "ops/windows/separable.hpp"

namespace weft::detail {

Tensor MaxPool::decompose(const Tensors& inputs) const {
  const Tensor& image = inputs[0];
  if (layout == Layout::channels_last) {
    const Tensor planes = permute(image, channels_to_front(image.rank()));
    return permute(MaxPool(windows).decompose({planes}), channels_to_back(image.rank()));
  }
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
  const OpScope scope("max_pool");
  const Windows windows = pool_windows("max_pool", image, window, options);
  return call(std::make_shared<MaxPool>(windows), {image},
              {joined(part(image.shape(), 0, 2), windows.shape(&WindowAxis::count)), image.dtype()});
}

Tensor avg_pool(const Tensor& image, const Shape& window, const PoolOptions& options) {
  const OpScope scope("avg_pool");
  const Windows windows = pool_windows("avg_pool", image, window, options);
  std::vector<AxisFilter> axes;
  for (int i = 3 - windows.rank; i < 3; ++i) {
    const WindowAxis& axis = windows.axes[i];
    axes.push_back({axis.size, axis.count, SlidingMean{axis.window, axis.stride, axis.before, Padding::zeros}});
  }
  return filter_axes({Separable::Op::avg_pool, Layout::channels_first, std::move(axes)}, image);
}

Tensor adaptive_avg_pool(const Tensor& image, const Shape& size) {
  constexpr auto op = "adaptive_avg_pool";
  const OpScope scope(op);
  const ImageShape shape = checked_image(op, image);
  const Shape to = per_axis(op, "size", size, rank_of(shape.size), 1);
  check_shape(op, joined({shape.batch, shape.channels}, to));
  // Equal windows have faster kernels.
  const bool divides = std::ranges::equal(shape.size, to, [](std::int64_t n, std::int64_t m) { return n % m == 0; });
  std::vector<AxisFilter> axes;
  for (int i = 0; i < rank_of(to); ++i) {
    AxisFilter& axis = axes.emplace_back(AxisFilter{shape.size[i], to[i], AdaptiveMean{}});
    if (divides) axis.rule = SlidingMean{axis.inputs / axis.outputs, axis.inputs / axis.outputs, 0, Padding::zeros};
  }
  return filter_axes({Separable::Op::adaptive_avg_pool, Layout::channels_first, std::move(axes)}, image);
}

}  // namespace weft

#include <algorithm>
#include <vector>

#include <weft/creation.hpp>
#include <weft/patches.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::detail {
namespace {

/// Either layout as one gather: the image is [outer, 1..., pixels, inner], and the patches are
/// [outer, *window, *count, inner], or [outer, *count, *window, inner] with channels last.
struct PatchIndex {
  Shape image_shape;
  int pixel_axis;
  Tensor pixel;      ///< For each element of the patches; padding gets the nearest pixel.
  Tensor is_inside;  ///< Holds nothing if no window reaches the padding.

  Tensor masked(const Tensor& patches) const {
    return holds_value(is_inside) ? where(is_inside, patches, constant(0, patches.dtype())) : patches;
  }
};

PatchIndex index_patches(const ImageShape& image, const Windows& windows) {
  const bool is_last = image.layout == Layout::channels_last;
  const int rank = windows.rank;
  const Shape ones = filled(2 * rank + 2, 1);
  const Shape strides = strides_of(image.size);
  PatchIndex index{{}, 2 * rank, {}, {}};
  for (int i = 0; i < rank; ++i) {
    const WindowAxis& axis = windows.axes[3 - rank + i];
    const auto along = [&](int at, std::int64_t count) { return reshape(arange(count), with_size(ones, at, count)); };
    Tensor position = along(1 + i + (is_last ? 0 : rank), axis.count) * axis.stride +
                      along(1 + i + (is_last ? rank : 0), axis.window) * axis.dilation;
    if (axis.before > 0 || axis.position(axis.count - 1, axis.window - 1) >= axis.size) {
      const Tensor unclamped = position - axis.before;
      position = clamp(unclamped, 0, axis.size - 1);
      const Tensor is_inside = equal(position, unclamped);
      index.is_inside = holds_value(index.is_inside) ? index.is_inside & is_inside : is_inside;
    }
    index.pixel = i == 0 ? position * strides[i] : index.pixel + position * strides[i];
  }
  const auto with_images = [&](const Shape& shape) {
    return with_size(with_size(shape, 0, image.batch), is_last ? 2 * rank + 1 : 0,
                     is_last ? image.channels : image.batch * image.channels);
  };
  index.image_shape = with_images(with_size(ones, index.pixel_axis, numel(image.size)));
  index.pixel = broadcast_to(index.pixel, with_images(index.pixel.shape()));
  return index;
}

Shape patches_shape(const ImageShape& image, const Windows& windows) {
  const std::int64_t channels = image.channels * windows.total(&WindowAxis::window);
  return ImageShape{image.batch, channels, windows.shape(&WindowAxis::count), image.layout}.whole();
}

WindowOptions window_options(const Shape& window, const PatchOptions& options) {
  return {window, options.stride, options.dilation, options.padding, options.same};
}

}  // namespace

Tensor gather_patches(const Tensor& image, const Windows& windows, Layout layout, Padding padding) {
  const ImageShape shape = image_shape(image.shape(), layout);
  const PatchIndex index = index_patches(shape, windows);
  const Tensor patches = take(reshape(image, index.image_shape), index.pixel_axis, index.pixel);
  return reshape(padding == Padding::zeros ? index.masked(patches) : patches, patches_shape(shape, windows));
}

Tensor ExtractPatches::decompose(const Tensors& inputs) const { return gather_patches(inputs[0], windows, layout); }

void ExtractPatches::add_options(Key& key) const {
  windows.add_to(key);
  key.add(layout);
}

Tensor Fold::decompose(const Tensors& inputs) const {
  ImageShape image = image_shape(inputs[0].shape(), layout);
  image.channels /= windows.total(&WindowAxis::window);
  image.size = windows.shape(&WindowAxis::size);
  const PatchIndex index = index_patches(image, windows);
  const Tensor patches = index.masked(reshape(inputs[0], index.pixel.shape()));
  const Tensor blank = constant(0, patches.dtype(), index.image_shape);
  return reshape(add_at(blank, index.pixel_axis, index.pixel, patches), image.whole());
}

void Fold::add_options(Key& key) const {
  windows.add_to(key);
  key.add(layout);
}

}  // namespace weft::detail

namespace weft {

using namespace detail;

Tensor extract_patches(const Tensor& image, const Shape& window, const PatchOptions& options) {
  const OpScope scope("extract_patches");
  const ImageShape shape = checked_image("extract_patches", image, options.layout);
  const Windows windows = lay_windows("extract_patches", shape, window_options(window, options));
  return call(std::make_shared<ExtractPatches>(windows, options.layout), {image},
              {patches_shape(shape, windows), image.dtype()}, options.impl);
}

Tensor fold(const Tensor& patches, const Shape& size, const Shape& window, const PatchOptions& options) {
  const OpScope scope("fold");
  const ImageShape given = checked_image("fold", patches, options.layout);
  check_spatial_size("fold", size, rank_of(given.size));
  ImageShape image = {given.batch, 1, size, options.layout};
  const Windows windows = lay_windows("fold", image, window_options(window, options));
  const std::int64_t elements = windows.total(&WindowAxis::window);
  if (given.channels % elements != 0) {
    fail("fold", "expected patches whose channels are a multiple of the window's {} elements, got {}", elements,
         patches.shape());
  }
  image.channels = given.channels / elements;
  if (given.size != windows.shape(&WindowAxis::count)) {
    fail("fold", "expected {} patches for the size {}, got {} in {}", windows.shape(&WindowAxis::count), size,
         given.size, patches.shape());
  }
  const DType dtype = promote(patches.dtype(), DType::i64);
  return call(std::make_shared<Fold>(windows, options.layout), {as_dtype(patches, dtype)}, {image.whole(), dtype},
              options.impl);
}

}  // namespace weft

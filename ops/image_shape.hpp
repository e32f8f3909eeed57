// Taking an image's shape apart, and putting it together, in either layout.
#pragma once

#include <cstdint>

#include <weft/sampling.hpp>

#include "core/graph/types.hpp"

namespace weft::detail {

inline Shape spatial_shape(const Shape& image, Layout layout) {
  return layout == Layout::channels_first ? part(image, 2) : part(image, 1, rank_of(image) - 1);
}
inline std::int64_t channel_count(const Shape& image, Layout layout) {
  return image[layout == Layout::channels_first ? 1 : -1];
}
inline Shape laid_out(std::int64_t batch, std::int64_t channels, const Shape& size, Layout layout) {
  return layout == Layout::channels_first ? joined({batch, channels}, size)
                                          : appended(inserted(size, 0, batch), channels);
}

/// An image's shape, whatever its layout.
struct ImageShape {
  std::int64_t batch, channels;
  Shape size;
  Layout layout;

  Shape whole() const { return laid_out(batch, channels, size, layout); }
};
/// For a shape that has passed checked_image.
inline ImageShape image_shape(const Shape& shape, Layout layout = Layout::channels_first) {
  return {shape[0], channel_count(shape, layout), spatial_shape(shape, layout), layout};
}

}  // namespace weft::detail

// Where the windows of patches, convolutions and pools lie in an image.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ops/image_shape.hpp"

namespace weft::detail {

class Key;

/// Element k of window i lies at i * stride + k * dilation - before, and is padding unless that is in [0, size).
struct WindowAxis {
  std::int64_t size = 1;   ///< Of the image.
  std::int64_t count = 1;  ///< Of windows.
  std::int64_t window = 1, stride = 1, dilation = 1, before = 0;

  std::int64_t position(std::int64_t i, std::int64_t k) const { return i * stride + k * dilation - before; }
};

struct Windows {
  int rank = 0;
  /// Always three, slowest first: the leading 3 - rank have size 1, so that a kernel need only know volumes.
  std::array<WindowAxis, 3> axes;

  /// One field of the `rank` real axes, such as &WindowAxis::count.
  Shape shape(std::int64_t WindowAxis::* field) const;
  /// The product of one field over the axes.
  std::int64_t total(std::int64_t WindowAxis::* field) const {
    return axes[0].*field * axes[1].*field * axes[2].*field;
  }
  void add_to(Key& key) const;
};

/// The permutations from one layout of an image to the other.
Axes channels_to_back(int rank);
Axes channels_to_front(int rank);

/// The user's options, each with one entry or one for every axis.
struct WindowOptions {
  Shape window, stride, dilation = 1, padding = 0;
  bool same = false;
};
/// Checks the options against the image, and that a tensor of all its patches would have a valid shape.
Windows lay_windows(std::string_view op, const ImageShape& image, const WindowOptions& options);

}  // namespace weft::detail

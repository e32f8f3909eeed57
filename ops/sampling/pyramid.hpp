// Blurred copies of an image. Level k has averaged over 2^k pixels, and is stored twice as finely, so that it can be
// interpolated.
#pragma once

#include <cmath>
#include <vector>

#include "ops/sampling/blender.hpp"
#include "ops/windows/separable.hpp"

namespace weft::detail {

/// A level above the image itself.
struct PyramidLevel {
  int source;  ///< The level that the filter reads.
  Separable filter;
  Shape size;
};
/// Levels 1 and up, to one of a single pixel.
std::vector<PyramidLevel> pyramid_levels(const Shape& size, const SampleOptions& options);

/// All levels of a floating image, one after the other along the flattened pixels' axis.
class Pyramid {
 public:
  Pyramid(const Tensor& image, const SampleOptions& options);

  double widest() const { return std::ldexp(1.0, top()); }
  /// Blends the two levels around each width, from 1 to widest(). The positions are in the image's own pixels. They
  /// and the widths have one channel, and broadcast to the flattened `shape`.
  Tensor read(const Tensor& width, const Tensors& positions, const Shape& shape) const;

 private:
  int top() const { return static_cast<int>(levels_.size()) - 1; }
  int pixel_axis() const { return options_.layout == Layout::channels_first ? 2 : 1; }
  Shape size_of_level(int k) const { return spatial_shape(levels_[k].shape(), options_.layout); }

  /// The entry for each sample's level.
  Tensor by_level(const Tensor& level, DType dtype, const auto& entry_of) const;
  /// Linear samples of those levels.
  Tensor sample(const Tensor& level, const Tensors& positions, const Shape& shape) const;
  Tensor folded(const Tensor& position, std::int64_t size) const;
  Pixel pixel_at(Tensor centre, const Tensor& size, const Tensor& stride) const;

  SampleOptions options_;
  Shape size_;
  Tensors levels_;
  Tensor pixels_;
  DType index_dtype_;
};

}  // namespace weft::detail

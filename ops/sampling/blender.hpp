// Reading taps from a flattened image, and blending them axis by axis; or the reverse.
#pragma once

#include <vector>

#include "ops/primitives.hpp"

namespace weft::detail {

/// An in-range offset into the flattened image, and where it counts. An empty `is_inside` means everywhere.
struct Pixel {
  Tensor offset, is_inside;
};
struct WeightedPixel {
  Pixel pixel;
  Tensor weight;
};

inline Tensor both(const Tensor& a, const Tensor& b) {
  if (!holds_value(a)) return b;
  return holds_value(b) ? a & b : a;
}

/// A pixel of one axis, at the place that the outer axes have chosen.
inline Pixel within(const Pixel& outer, const Pixel& pixel) {
  return {holds_value(outer.offset) ? outer.offset + pixel.offset : pixel.offset,
          both(outer.is_inside, pixel.is_inside)};
}

struct Blender {
  Tensor pixels;  ///< The image, its spatial axes merged into `pixel_axis`.
  int pixel_axis;
  Shape shape;  ///< Of the result, flattened likewise.
  Tensor outside;
  std::vector<std::vector<WeightedPixel>> taps = {};

  /// Selects, since a zero weight would let a NaN through from a pixel that is no tap.
  Tensor read(const Pixel& pixel) const {
    const Tensor value = cast(take(pixels, pixel_axis, broadcast_to(pixel.offset, shape)), outside.dtype());
    return holds_value(pixel.is_inside) ? where(pixel.is_inside, value, outside) : value;
  }

  /// Blends the first `axes` axes, at the pixel that the others have chosen.
  Tensor blend(std::size_t axes, const Pixel& outer = {}) const {
    if (axes == 0) return read(outer);
    Tensor total;
    for (const auto& [pixel, weight] : taps[axes - 1]) {
      Tensor term = blend(axes - 1, within(outer, pixel));
      if (holds_value(weight)) term = term * weight;
      total = holds_value(total) ? total + term : term;
    }
    return total;
  }

  /// The adjoint of blend: adds each tap's share of `values` to `pixels`. `outside` must be 0.
  void spread(const Tensor& values, std::size_t axes, const Pixel& outer = {}) {
    if (axes == 0) {
      const Tensor share = holds_value(outer.is_inside) ? where(outer.is_inside, values, outside) : values;
      pixels = add_at(pixels, pixel_axis, broadcast_to(outer.offset, shape), broadcast_to(share, shape));
      return;
    }
    for (const auto& [pixel, weight] : taps[axes - 1])
      spread(holds_value(weight) ? values * weight : values, axes - 1, within(outer, pixel));
  }
};

}  // namespace weft::detail

// Drawing points and curves on a picture [1, 3, H, W].
#pragma once

#include <weft/weft.hpp>

namespace example {

/// The picture with a disc at each of the points [N, 2], which are (x, y) in pixels.
inline weft::Tensor with_dots(const weft::Tensor& picture, const weft::Tensor& points, double radius,
                              const weft::Tensor& colour) {
  using namespace weft;
  const Tensor places = cast(detach(points), DType::f32);
  const Tensor across = arange(picture.size(3)) - reshape(places[{Slice(), 0}], {-1, 1, 1}),
               down = unsqueeze(arange(picture.size(2)), 1) - reshape(places[{Slice(), 1}], {-1, 1, 1});
  const Tensor cover = clamp(radius + 0.5 - sqrt(min(square(across) + square(down), 0)), 0, 1);
  return picture + cover * (reshape(colour, {3, 1, 1}) - picture);
}

}  // namespace example

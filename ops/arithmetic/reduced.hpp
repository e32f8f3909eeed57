// The shapes of a reduction over some axes.
#pragma once

#include <utility>

#include "ops/primitives.hpp"

namespace weft::detail {

inline Axes all_axes(std::string_view op, const Tensor& x) {
  Axes axes = type_of(op, x).shape;
  for (int axis = 0; axis < rank_of(axes); ++axis) ShapeAccess::at(axes, axis) = axis;
  return axes;
}

struct Reduced {
  Reduced(std::string_view op, const Tensor& x, const Axes& axes, bool keep_axes) : kept(type_of(op, x).shape) {
    const unsigned set = checked_axes(op, axes, rank_of(kept));
    for (int axis = 0; axis < rank_of(kept); ++axis) {
      const bool is_reduced = (set >> axis & 1) != 0;
      if (is_reduced) count *= std::exchange(ShapeAccess::at(kept, axis), 1);
      if (!is_reduced || keep_axes) result = appended(result, kept[axis]);
    }
  }
  Shape kept;  ///< With size 1 on the axes.
  Shape result;
  std::int64_t count = 1;  ///< Of the elements that make one result.
};

}  // namespace weft::detail

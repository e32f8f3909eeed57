// A tensor's type, and arithmetic on shapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/graph/dtype.hpp"

namespace weft::detail {

inline constexpr int max_rank = 8;
/// Leaves room for byte counts and offsets to be computed in 64 bits without overflow.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 56;

struct TensorType {
  Shape shape;
  DType dtype = DType::f32;
  bool operator==(const TensorType&) const = default;
};

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

struct ShapeAccess {
  static std::int64_t& at(Shape& shape, int axis) { return shape.sizes_[axis]; }
  static void resize(Shape& shape, int rank) { shape.count_ = static_cast<std::size_t>(rank); }
};

inline int rank_of(const Shape& shape) { return static_cast<int>(shape.size()); }
/// For shapes that passed check_shape.
inline std::int64_t numel(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}
inline std::int64_t bytes_of(const TensorType& type) { return numel(type.shape) * size_of(type.dtype); }

// Axes below are in range and not negative. A result of more than max_rank entries throws.
Shape filled(int rank, std::int64_t size);
Shape with_size(Shape shape, int axis, std::int64_t size);
Shape inserted(const Shape& shape, int axis, std::int64_t size);
Shape appended(const Shape& shape, std::int64_t size);
Shape removed(const Shape& shape, int axis);
Shape joined(const Shape& first, const Shape& second);
/// The entries from `first` up to `last`, or to the end.
Shape part(const Shape& shape, int first, int last = max_rank);
/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);
/// Of the element at this place in row-major order.
Shape coordinates_of(std::int64_t element, const Shape& shape);

/// Throws unless every size is at least 0 and the product of those above 0 is at most max_elements.
void check_shape(std::string_view op, const Shape& shape);
/// Turns a negative axis into its positive twin; throws if it is out of range.
int checked_axis(std::string_view op, std::int64_t axis, int rank);

}  // namespace weft::detail

#include "core/graph/types.hpp"

#include <mutex>
#include <ostream>
#include <set>

#include "core/error.hpp"
#include "core/locks.hpp"

namespace weft {
namespace {

void check_rank(std::size_t rank) {
  if (rank > detail::max_rank) detail::fail("Shape", "expected at most {} axes, got {}", detail::max_rank, rank);
}

}  // namespace

Shape::Shape(std::initializer_list<Extent> sizes) {
  check_rank(sizes.size());
  for (const Extent size : sizes) sizes_[count_++] = size.value_;
}

Shape::Shape(const std::vector<std::int64_t>& sizes) {
  check_rank(sizes.size());
  for (const std::int64_t size : sizes) sizes_[count_++] = size;
}

void Shape::throw_out_of_range(std::int64_t i) const {
  detail::fail("Shape", "expected an index into {}, got {}", *this, i);
}

// If Tensor::shape returned a reference, none of this would be needed, but `const Shape& s = (a + b).shape()` would
// dangle. The set grows only by the distinct shapes whose temporaries a program iterates over by hand.
const Shape& Shape::lasting_copy() const {
  constexpr auto precedes = [](const Shape& a, const Shape& b) { return std::ranges::lexicographical_compare(a, b); };
  static auto& copies = *new std::set<Shape, decltype(precedes)>;
  const std::lock_guard lock(detail::mutex_of(detail::Lock::shapes));
  return *copies.insert(*this).first;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << fmt::format("{}", shape); }
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << fmt::format("{}", dtype); }

namespace detail {

Shape filled(int rank, std::int64_t size) {
  check_rank(static_cast<std::size_t>(rank));
  Shape shape;
  ShapeAccess::resize(shape, rank);
  for (int axis = 0; axis < rank; ++axis) ShapeAccess::at(shape, axis) = size;
  return shape;
}

Shape with_size(Shape shape, int axis, std::int64_t size) {
  ShapeAccess::at(shape, axis) = size;
  return shape;
}

Shape joined(const Shape& first, const Shape& second) {
  check_rank(first.size() + second.size());
  Shape shape = first;
  int rank = rank_of(first);
  for (const std::int64_t size : second) ShapeAccess::at(shape, rank++) = size;
  ShapeAccess::resize(shape, rank);
  return shape;
}

Shape part(const Shape& shape, int first, int last) {
  Shape result;
  int rank = 0;
  for (int axis = first; axis < std::min(last, rank_of(shape)); ++axis) ShapeAccess::at(result, rank++) = shape[axis];
  ShapeAccess::resize(result, rank);
  return result;
}

Shape appended(const Shape& shape, std::int64_t size) { return joined(shape, size); }

Shape inserted(const Shape& shape, int axis, std::int64_t size) {
  return joined(appended(part(shape, 0, axis), size), part(shape, axis));
}

Shape removed(const Shape& shape, int axis) { return joined(part(shape, 0, axis), part(shape, axis + 1)); }

Shape coordinates_of(std::int64_t element, const Shape& shape) {
  Shape coordinates = shape;
  for (int axis = rank_of(shape) - 1; axis >= 0; element /= shape[axis--])
    ShapeAccess::at(coordinates, axis) = element % shape[axis];
  return coordinates;
}

Shape strides_of(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (int axis = rank_of(shape) - 1; axis >= 0; --axis) {
    ShapeAccess::at(strides, axis) = stride;
    stride *= shape[axis];
  }
  return strides;
}

void check_shape(std::string_view op, const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail(op, "expected sizes of at least 0, got {}", shape);
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > max_elements)) {
      fail(op, "expected at most 2^56 elements, got shape {}", shape);
    }
  }
}

int checked_axis(std::string_view op, std::int64_t axis, int rank) {
  if (rank == 0) fail(op, "expected a tensor with an axis {}, got a scalar", axis);
  if (axis < -rank || axis >= rank) fail(op, "expected an axis from {} to {}, got {}", -rank, rank - 1, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace detail
}  // namespace weft

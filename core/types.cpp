#include "core/types.hpp"

#include <mutex>
#include <ostream>
#include <set>

#include "core/error.hpp"

namespace weft {
namespace {

void check_rank(std::size_t rank) {
  if (rank > detail::max_rank) detail::fail("Shape", "expected at most ", detail::max_rank, " axes, got ", rank);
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
  detail::fail("Shape", "expected an index into ", *this, ", got ", i);
}

const Shape& Shape::lasting_copy() const {
  constexpr auto precedes = [](const Shape& a, const Shape& b) { return std::ranges::lexicographical_compare(a, b); };
  static constinit std::mutex copies_mutex;
  static auto& copies = *new std::set<Shape, decltype(precedes)>;
  const std::lock_guard lock(copies_mutex);
  return *copies.insert(*this).first;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << detail::to_text(shape); }
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << detail::to_text(dtype); }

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
    if (size < 0) fail(op, "expected sizes of at least 0, got ", shape);
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > max_elements)) {
      fail(op, "expected at most 2^56 elements, got shape ", shape);
    }
  }
}

void check_dtype(std::string_view op, DType dtype) {
  if (dtype < DType::boolean || dtype > DType::f64) fail(op, "expected a DType, got ", dtype);
}

int checked_axis(std::string_view op, std::int64_t axis, int rank) {
  if (rank == 0) fail(op, "expected a tensor with an axis ", axis, ", got a scalar");
  if (axis < -rank || axis >= rank) fail(op, "expected an axis from ", -rank, " to ", rank - 1, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  if (a == b || b.empty()) return a;
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  int axis = rank_of(result) - rank_of(shorter);
  for (const std::int64_t size : shorter) {
    std::int64_t& merged = ShapeAccess::at(result, axis++);
    if (merged == 1) merged = size;
    if (size != 1 && size != merged) fail(op, "expected shapes that broadcast, got ", a, " and ", b);
  }
  check_shape(op, result);
  return result;
}

}  // namespace detail
}  // namespace weft

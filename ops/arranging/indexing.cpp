#include "ops/arranging/indexing.hpp"

#include <weft/arrange.hpp>
#include <weft/creation.hpp>

namespace weft {

using namespace detail;

namespace {

std::string out_of_range(std::int64_t index, std::int64_t size) {
  return fmt::format("expected an index in range for an axis of size {}, got {}", size, index);
}
constexpr IndexCheck gather_check = {"gather", out_of_range};
constexpr IndexCheck scatter_add_check = {"scatter_add", out_of_range};
constexpr IndexCheck index_select_check = {"index_select", out_of_range};
constexpr IndexCheck one_hot_check = {"one_hot", bad_label};

Tensor checked_index(std::string_view op, const Tensor& index, std::int64_t axis_size) {
  const TensorType& type = type_of(op, index);
  if (type.dtype == DType::boolean || is_floating(type.dtype))
    fail(op, "expected an integer index, got {}", type.dtype);
  if (axis_size == 0 && numel(type.shape) > 0) fail(op, "expected no index into an axis of size 0, got {}", type.shape);
  return as_dtype(index, promote(type.dtype, DType::i32));
}

Tensor corner(const Tensor& x, const Shape& shape) {
  return window(x, filled(rank_of(shape), 0), filled(rank_of(shape), 1), shape);
}

// The part of `x` that an index covers: all of `axis`, and as much of the other axes as the index has.
Tensor covered(std::string_view op, const Tensor& x, int axis, const Shape& index) {
  const Shape& shape = type_of(op, x).shape;
  if (index.size() == shape.size()) {
    const Shape wanted = axis < 0 ? index : with_size(index, axis, shape[axis]);
    if (std::ranges::equal(wanted, shape, std::less_equal())) return corner(x, wanted);
  }
  fail(op, "expected an index of the same rank as {} and no larger{}, got {}", shape,
       axis < 0 ? "" : fmt::format(" except on axis {}", axis), index);
}

}  // namespace

Tensor detail::take_positions(const Tensor& x, int axis, const Tensor& list, const IndexCheck* check) {
  const Tensor spread = reshape(list, with_size(filled(x.rank(), 1), axis, list.numel()));
  return take(x, axis, broadcast_to(spread, with_size(x.shape(), axis, list.numel())), check);
}

Tensor detail::label_indices(std::string_view op, const Tensor& labels, std::int64_t classes) {
  const Tensor wide = as_dtype(checked_index(op, labels, classes), DType::i64);
  return where(wide < 0, wide - classes, wide);
}

std::string detail::bad_label(std::int64_t index, std::int64_t classes) {
  return fmt::format("expected a label from 0 to {}, got {}", classes - 1, index < 0 ? index + classes : index);
}

Tensor slice_update(const Tensor& x, AxisArgument axis, std::int64_t start, const Tensor& values) {
  constexpr auto op = "slice_update";
  const OpScope scope(op);
  const TensorType &type = type_of(op, x), &given = type_of(op, values);
  axis = checked_axis(op, axis, rank_of(type.shape));
  if (given.shape.size() != type.shape.size() || with_size(given.shape, axis, type.shape[axis]) != type.shape)
    fail(op, "expected values of the shape {} except on axis {}, got {}", type.shape, int{axis}, given.shape);
  const std::int64_t size = type.shape[axis], count = given.shape[axis];
  prim::Pad update = {List<std::int64_t>(type.shape.size(), 0), List<std::int64_t>(type.shape.size(), 1), false, true};
  const std::int64_t first = update.start[axis] = start < 0 ? start + size : start;
  if (first < 0 || first > size - count)
    fail(op, "expected room for {} positions from {} on, got an axis of size {}", count, start, size);
  const DType dtype = promote(type.dtype, given.dtype);
  return make_node(std::move(update), {type.shape, dtype}, {as_dtype(x, dtype), as_dtype(values, dtype)});
}

Tensor one_hot(const Tensor& labels, std::int64_t classes) {
  constexpr auto op = "one_hot";
  const OpScope scope(op);
  const Shape& shape = type_of(op, labels).shape;
  if (classes < 1) fail(op, "expected at least one class, got {}", classes);
  check_room_for_axis(op, shape);
  check_shape(op, appended(shape, classes));
  const Tensor list = label_indices(op, reshaped(labels, numel(shape)), classes);
  const Tensor checked = take(arange(classes), 0, list, &one_hot_check);
  return as_dtype(equal(reshaped(checked, appended(shape, 1)), arange(classes)), DType::i64);
}

Tensor gather(const Tensor& x, AxisArgument axis, const Tensor& index) {
  const OpScope scope("gather");
  axis = checked_axis("gather", axis, rank_of(type_of("gather", x).shape));
  const Tensor positions = checked_index("gather", index, x.size(axis));
  return take(covered("gather", x, axis, index.shape()), axis, positions, &gather_check);
}

Tensor scatter_add(const Tensor& base, AxisArgument axis, const Tensor& index, const Tensor& values) {
  const OpScope scope("scatter_add");
  constexpr std::string_view op = "scatter_add";
  const int rank = rank_of(type_of(op, base).shape);
  axis = checked_axis(op, axis, rank);
  const Tensor positions = checked_index(op, index, base.size(axis));
  const DType dtype = promote(base.dtype(), type_of(op, values).dtype);
  const DType working = dtype == DType::boolean ? DType::i64 : promote(dtype, DType::i32);
  const Tensor whole = as_dtype(base, working);
  const Tensor sums = add_at(covered(op, whole, axis, index.shape()), axis, positions,
                             as_dtype(covered(op, values, -1, index.shape()), working), &scatter_add_check);
  return as_dtype(sums.shape() == base.shape() ? sums : place(whole, sums, filled(rank, 0), filled(rank, 1), false),
                  dtype);
}

Tensor index_select(const Tensor& x, AxisArgument axis, const Tensor& index) {
  const OpScope scope("index_select");
  constexpr std::string_view op = "index_select";
  axis = checked_axis(op, axis, rank_of(type_of(op, x).shape));
  const Tensor list = checked_index(op, index, x.size(axis));
  if (list.rank() > 1) fail(op, "expected a list of indices, got shape {}", list.shape());
  check_shape(op, with_size(x.shape(), axis, list.numel()));
  return take_positions(x, axis, list, &index_select_check);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const OpScope scope("flip");
  const Shape& shape = type_of("flip", x).shape;
  const unsigned flipped = checked_axes("flip", axes, rank_of(shape));
  Tensor result = x;
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if ((flipped >> axis & 1) != 0) result = take_positions(result, axis, shape[axis] - 1 - arange(shape[axis]));
  }
  return distinct_from(x, result);
}

}  // namespace weft

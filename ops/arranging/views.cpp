// Ops that only change how a tensor is addressed.
#include <weft/arrange.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor along(const Tensor& x, int axis, std::int64_t start, std::int64_t step, std::int64_t count) {
  const Shape& shape = type_of(x).shape;
  const int rank = rank_of(shape);
  // A step that is never taken could overflow the addresses that it is folded into.
  return window(x, with_size(filled(rank, 0), axis, start), with_size(filled(rank, 1), axis, count > 1 ? step : 1),
                with_size(shape, axis, count));
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const OpScope scope("reshape");
  const Shape& from = type_of("reshape", x).shape;
  Shape to = shape;
  const auto* unknown = std::ranges::find(shape, -1);
  const auto axis = static_cast<int>(unknown - shape.begin());
  if (unknown != shape.end()) to = with_size(to, axis, 1);
  if (std::ranges::any_of(to, [](std::int64_t size) { return size < 0; })) {
    fail("reshape", "expected sizes of at least 0 and at most one -1, got {}", shape);
  }
  check_shape("reshape", to);
  if (unknown != shape.end()) {
    if (numel(to) == 0) fail("reshape", "expected no -1 beside a size of 0, got {}", shape);
    to = with_size(to, axis, numel(from) / numel(to));
  }
  if (numel(to) != numel(from)) {
    fail("reshape", "expected a shape for the {} elements of {}, got {}", numel(from), from, shape);
  }
  return distinct_from(x, reshaped(x, to));
}

Tensor flatten(const Tensor& x, AxisArgument from_axis) {
  const OpScope scope("flatten");
  const Shape& shape = type_of("flatten", x).shape;
  const int axis = checked_axis("flatten", from_axis, std::max(rank_of(shape), 1));
  return distinct_from(x, reshaped(x, appended(part(shape, 0, axis), numel(part(shape, axis)))));
}

Tensor squeeze(const Tensor& x, AxisArgument axis) {
  const OpScope scope("squeeze");
  const Shape& shape = type_of("squeeze", x).shape;
  axis = checked_axis("squeeze", axis, std::max(rank_of(shape), 1));
  return !shape.empty() && shape[axis] == 1 ? reshaped(x, removed(shape, axis)) : distinct_from(x, x);
}

Tensor unsqueeze(const Tensor& x, AxisArgument axis) {
  const OpScope scope("unsqueeze");
  const Shape& shape = type_of("unsqueeze", x).shape;
  check_room_for_axis("unsqueeze", shape);
  return reshaped(x, inserted(shape, checked_axis("unsqueeze", axis, rank_of(shape) + 1), 1));
}

Tensor permute(const Tensor& x, const Axes& axes) {
  const OpScope scope("permute");
  const TensorType& type = type_of("permute", x);
  const int rank = rank_of(type.shape);
  Axes order = axes;
  Shape shape = axes;
  unsigned seen = 0;
  for (int i = 0; i < rank_of(axes); ++i) {
    const int axis = checked_axis("permute", axes[i], rank);
    seen |= 1U << axis;
    ShapeAccess::at(order, i) = axis;
    ShapeAccess::at(shape, i) = type.shape[axis];
  }
  if (rank_of(axes) != rank || std::popcount(seen) != rank) {
    fail("permute", "expected each axis of {} once, got {}", type.shape, axes);
  }
  return std::ranges::is_sorted(order) ? distinct_from(x, x)
                                       : make_node(prim::Permute{order}, {shape, type.dtype}, {x});
}

Tensor transpose(const Tensor& x, AxisArgument a, AxisArgument b) {
  const OpScope scope("transpose");
  const int rank = rank_of(type_of("transpose", x).shape);
  Axes order = filled(rank, 0);
  for (int axis = 0; axis < rank; ++axis) ShapeAccess::at(order, axis) = axis;
  std::swap(ShapeAccess::at(order, checked_axis("transpose", a, rank)),
            ShapeAccess::at(order, checked_axis("transpose", b, rank)));
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const OpScope scope("expand");
  const Shape& from = type_of("expand", x).shape;
  const int added = rank_of(shape) - rank_of(from);
  Shape to = shape;
  for (int axis = 0; axis < rank_of(from); ++axis) {
    if (added >= 0 && to[added + axis] == -1) ShapeAccess::at(to, added + axis) = from[axis];
    if (added < 0 || (from[axis] != 1 && from[axis] != to[added + axis])) {
      fail("expand", "expected a shape that {} broadcasts to, got {}", from, shape);
    }
  }
  check_shape("expand", to);
  return distinct_from(x, broadcast_to(x, to));
}

Tensor slice(const Tensor& x, AxisArgument axis, std::int64_t start, std::int64_t stop, std::int64_t step) {
  const OpScope scope("slice");
  const Shape& shape = type_of("slice", x).shape;
  axis = checked_axis("slice", axis, rank_of(shape));
  if (step < 1) fail("slice", "expected a positive step, got {}", step);
  const auto bounded = [size = shape[axis]](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size);
  };
  const std::int64_t span = bounded(stop) - bounded(start);
  return distinct_from(x, along(x, axis, bounded(start), step, span > 0 ? (span - 1) / step + 1 : 0));
}

Tensor select(const Tensor& x, AxisArgument axis, std::int64_t index) {
  const OpScope scope("select");
  const Shape& shape = type_of("select", x).shape;
  axis = checked_axis("select", axis, rank_of(shape));
  const std::int64_t size = shape[axis];
  if (index < -size || index >= size) {
    fail("select", "expected an index in range for an axis of size {}, got {}", size, index);
  }
  return reshaped(along(x, axis, index < 0 ? index + size : index, 1, 1), removed(shape, axis));
}

Tensor diff(const Tensor& x, AxisArgument axis) {
  const OpScope scope("diff");
  axis = checked_axis("diff", axis, rank_of(type_of("diff", x).shape));
  const Tensor later = slice(x, axis, 1);
  const Tensor earlier = slice(x, axis, 0, -1);
  return x.dtype() == DType::boolean ? not_equal(later, earlier) : later - earlier;
}

Tensors split(const Tensor& x, std::int64_t size, AxisArgument axis) {
  const OpScope scope("split");
  axis = checked_axis("split", axis, rank_of(type_of("split", x).shape));
  if (size < 1) fail("split", "expected a positive size, got {}", size);
  size = std::min(size, x.size(axis));
  Tensors pieces = {slice(x, axis, 0, size)};
  for (std::int64_t start = size; start < x.size(axis); start += size)
    pieces.push_back(slice(x, axis, start, start + size));
  return pieces;
}

Tensors split(const Tensor& x, const std::vector<std::int64_t>& sizes, AxisArgument axis) {
  const OpScope scope("split");
  axis = checked_axis("split", axis, rank_of(type_of("split", x).shape));
  Tensors pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.size(axis) - start) break;
    pieces.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  if (pieces.size() != sizes.size() || start != x.size(axis)) {
    fail("split", "expected sizes of at least 0 that add up to {}, got {}", x.size(axis), sizes);
  }
  return pieces;
}

Tensors chunk(const Tensor& x, std::int64_t count, AxisArgument axis) {
  const OpScope scope("chunk");
  axis = checked_axis("chunk", axis, rank_of(type_of("chunk", x).shape));
  if (count < 1) fail("chunk", "expected a positive count, got {}", count);
  return split(x, std::max<std::int64_t>(x.size(axis) - 1, 0) / count + 1, axis);
}

}  // namespace weft

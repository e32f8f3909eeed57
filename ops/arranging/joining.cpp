// Ops that make a tensor larger: concat, stack and pad.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>

#include "ops/arranging/indexing.hpp"

namespace weft {

using namespace detail;

namespace {

const Shape& first_shape(std::string_view op, const Tensors& parts) {
  if (parts.empty()) fail(op, "expected at least one tensor, got none");
  return type_of(op, parts[0]).shape;
}

Tensor join(std::string_view op, Tensors parts, int axis) {
  const Shape first = first_shape(op, parts);
  TensorType type = {with_size(first, axis, 0), DType::boolean};
  prim::Concat concat = {axis, {0}};
  for (const Tensor& piece : parts) {
    const auto& [shape, dtype] = type_of(op, piece);
    if (shape.size() != first.size() || with_size(shape, axis, first[axis]) != first) {
      fail(op, "expected shapes that differ only on axis {}, got {} and {}", axis, first, shape);
    }
    type = {with_size(first, axis, type.shape[axis] + shape[axis]), promote(type.dtype, dtype)};
    check_shape(op, type.shape);
    concat.starts.push_back(type.shape[axis]);
  }
  for (Tensor& piece : parts) piece = as_dtype(piece, type.dtype);
  return parts.size() == 1 ? distinct_from(parts[0], parts[0]) : make_node(std::move(concat), type, std::move(parts));
}

// Where each position of a padded axis reads from.
Tensor source_positions(std::int64_t size, std::int64_t before, std::int64_t after, Padding padding) {
  const std::int64_t widest = std::max(before, after);
  if (size == 0) fail("pad", "expected an axis with an element to repeat, got size 0");
  if (padding == Padding::reflection && widest >= size) {
    fail("pad", "expected to reflect less than the axis's size {}, got {}", size, widest);
  }
  if (padding == Padding::circular && widest > size) {
    fail("pad", "expected to wrap at most the axis's size {}, got {}", size, widest);
  }
  const Tensor i = arange(before + size + after) - before;
  if (padding == Padding::border) return clamp(i, 0, size - 1);
  return padding == Padding::circular ? remainder(i, size) : size - 1 - abs(size - 1 - abs(i));
}

}  // namespace

Tensor concat(const Tensors& parts, AxisArgument axis) {
  const OpScope scope("concat");
  return join("concat", parts, checked_axis("concat", axis, rank_of(first_shape("concat", parts))));
}

Tensor stack(const Tensors& parts, AxisArgument axis) {
  const OpScope scope("stack");
  const Shape& first = first_shape("stack", parts);
  check_room_for_axis("stack", first);
  axis = checked_axis("stack", axis, rank_of(first) + 1);
  Tensors layers;
  for (const Tensor& piece : parts) {
    const Shape& shape = type_of("stack", piece).shape;
    if (shape != first) fail("stack", "expected equal shapes, got {} and {}", first, shape);
    layers.push_back(unsqueeze(piece, axis));
  }
  return join("stack", std::move(layers), axis);
}

Tensor pad(const Tensor& x, const Shape& before, const Shape& after, Padding padding, PlainNumber fill) {
  const OpScope scope("pad");
  const auto& [shape, dtype] = type_of("pad", x);
  const int rank = rank_of(shape);
  if (before.size() != after.size() || before.size() > shape.size()) {
    fail("pad", "expected two equally long lists for at most the axes of {}, got {} and {}", shape, before, after);
  }
  check_option("pad", padding);
  const Shape low = joined(filled(rank - rank_of(before), 0), before);
  const Shape high = joined(filled(rank - rank_of(after), 0), after);
  Shape padded = shape;
  for (int axis = 0; axis < rank; ++axis) {
    const auto [least, most] = std::minmax({low[axis], high[axis]});
    if (least < -shape[axis] || most > max_elements || low[axis] + shape[axis] + high[axis] < 0) {
      fail("pad", "expected amounts that leave a valid shape from {}, got {} and {}", shape, before, after);
    }
    ShapeAccess::at(padded, axis) += low[axis] + high[axis];
  }
  check_shape("pad", padded);

  Tensor result = x;
  Shape start = low;
  for (int axis = 0; axis < rank; ++axis) {
    if (low[axis] == 0 && high[axis] == 0) continue;
    if (padding == Padding::zeros) {
      result = slice(result, axis, std::max<std::int64_t>(-low[axis], 0), shape[axis] + high[axis]);
      ShapeAccess::at(start, axis) = std::max<std::int64_t>(low[axis], 0);
    } else {
      result = take_positions(result, axis, source_positions(shape[axis], low[axis], high[axis], padding));
    }
  }
  if (padding != Padding::zeros) return distinct_from(x, result);
  return place(full(padded, fill, dtype), result, start, filled(rank, 1), false);
}

}  // namespace weft

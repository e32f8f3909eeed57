// Ops that shift, repeat or mask a tensor by position: roll, repeat, tril and triu.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// Which diagonal each place of the last two axes is on.
Tensor diagonals_of(std::string_view op, const Tensor& x) {
  if (type_of(op, x).shape.size() < 2) fail(op, "expected matrices [..., rows, columns], got shape {}", x.shape());
  const DType dtype = std::max(x.size(-1), x.size(-2)) >> 31 == 0 ? DType::i32 : DType::i64;
  return arange(x.size(-1), dtype) - unsqueeze(arange(x.size(-2), dtype), 1);
}

}  // namespace

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes) {
  const OpScope scope("roll");
  const Shape& shape = type_of("roll", x).shape;
  if (shifts.size() != std::max<std::size_t>(axes.size(), 1)) {
    fail("roll", "expected a shift for each of the axes {}, or one for none, got {}", axes, shifts);
  }
  if (axes.empty()) return reshaped(roll(flatten(x), shifts, 0), shape);
  Tensor result = x;
  for (int i = 0; i < rank_of(axes); ++i) {
    const int axis = checked_axis("roll", axes[i], rank_of(shape));
    const std::int64_t shift = shape[axis] > 0 ? shifts[i] % shape[axis] : 0;
    if (shift != 0) result = concat({slice(result, axis, -shift), slice(result, axis, 0, -shift)}, axis);
  }
  return distinct_from(x, result);
}

Tensor repeat(const Tensor& x, const Shape& counts) {
  const OpScope scope("repeat");
  const Shape& given = type_of("repeat", x).shape;
  if (counts.size() < given.size()) fail("repeat", "expected a count for each axis of {}, got {}", given, counts);
  check_shape("repeat", counts);
  Shape shape = joined(filled(rank_of(counts) - rank_of(given), 1), given);
  Tensor result = x;
  for (int axis = rank_of(shape) - 1; axis >= 0; --axis) {
    if (counts[axis] == 1) continue;
    const Shape copies = {numel(part(shape, 0, axis)), counts[axis], numel(part(shape, axis))};
    check_shape("repeat", copies);
    check_shape("repeat", {shape[axis], counts[axis]});
    result = broadcast_to(reshaped(result, with_size(copies, 1, 1)), copies);
    shape = with_size(shape, axis, shape[axis] * counts[axis]);
    check_shape("repeat", shape);
  }
  return distinct_from(x, reshaped(result, shape));
}

Tensor diagonal(const Tensor& x, std::int64_t offset, AxisArgument row_axis, AxisArgument column_axis) {
  const OpScope scope("diagonal");
  const int rank = rank_of(type_of("diagonal", x).shape);
  const Axes pair = {checked_axis("diagonal", row_axis, rank), checked_axis("diagonal", column_axis, rank)};
  const unsigned chosen = checked_axes("diagonal", pair, rank);
  Axes others;
  for (int axis = 0; axis < rank; ++axis) others = (chosen >> axis & 1) != 0 ? others : appended(others, axis);
  const Tensor matrices = permute(x, joined(others, pair));
  const std::int64_t rows = matrices.size(-2), columns = matrices.size(-1), shift = std::clamp(offset, -rows, columns);
  const std::int64_t count = shift > 0 ? std::min(rows, columns - shift) : std::min(rows + shift, columns),
                     first = shift > 0 ? shift : -shift * columns;
  return slice(flatten(matrices, -2), -1, first, first + count * (columns + 1), columns + 1);
}

Tensor diag_embed(const Tensor& x, std::int64_t offset) {
  const OpScope scope("diag_embed");
  const Shape& shape = type_of("diag_embed", x).shape;
  if (shape.empty()) fail("diag_embed", "expected vectors [..., n], got a scalar");
  check_room_for_axis("diag_embed", shape);
  check_range("diag_embed", "an offset", static_cast<double>(offset), -0x1p31, 0x1p31);
  const std::int64_t side = shape[-1] + std::abs(offset);
  check_shape("diag_embed", joined(part(shape, 0, rank_of(shape) - 1), {side, side}));
  const Tensor by_column = pad(x, std::max<std::int64_t>(offset, 0), std::max<std::int64_t>(-offset, 0));
  return mask_fill(broadcast_to(unsqueeze(by_column, -2), appended(by_column.shape(), side)),
                   not_equal(unsqueeze(arange(side), 1) + offset, arange(side)), 0);
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  const OpScope scope("tril");
  return mask_fill(x, diagonals_of("tril", x) > diagonal, 0);
}
Tensor triu(const Tensor& x, std::int64_t diagonal) {
  const OpScope scope("triu");
  return mask_fill(x, diagonals_of("triu", x) < diagonal, 0);
}

}  // namespace weft

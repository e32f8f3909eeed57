/// @file
/// Changing shapes, and picking elements. Negative axes count from the last.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include <weft/tensor.hpp>

namespace weft {

/// As a slice's stop: the end of the axis.
inline constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();

/// What lies outside a tensor.
enum class Padding {
  zeros,       ///< A fill value.
  border,      ///< The nearest edge.
  reflection,  ///< The mirror image, about the edge pixel; for a sampler without align_corners, about its outer side.
  circular,    ///< The opposite side.
};

/// The same elements in another shape. One size may be -1.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `from_axis` on into one.
Tensor flatten(const Tensor& x, AxisArgument from_axis = 0);
/// Drops an axis if its size is 1.
Tensor squeeze(const Tensor& x, AxisArgument axis);
/// Inserts an axis of size 1.
Tensor unsqueeze(const Tensor& x, AxisArgument axis);
/// Axis i of the result is axis axes[i] of x.
Tensor permute(const Tensor& x, const Axes& axes);
/// Swaps two axes.
Tensor transpose(const Tensor& x, AxisArgument a = -2, AxisArgument b = -1);
/// Broadcasts to a shape, in which -1 keeps an axis's size.
Tensor expand(const Tensor& x, const Shape& shape);
/// Reverses the axes listed.
Tensor flip(const Tensor& x, const Axes& axes);
/// Python's rules for negative and overlong bounds. The step is positive.
Tensor slice(const Tensor& x, AxisArgument axis, std::int64_t start, std::int64_t stop = to_end, std::int64_t step = 1);
/// x, with `values` in place of as many positions of an axis, from `start` on. A negative start counts from the end.
/// If nothing else holds x, and the result is not tracked, only those positions are written.
Tensor slice_update(const Tensor& x, AxisArgument axis, std::int64_t start, const Tensor& values);
/// One position of an axis, which is dropped.
Tensor select(const Tensor& x, AxisArgument axis, std::int64_t index);
/// Joins along an existing axis.
Tensor concat(const Tensors& parts, AxisArgument axis = 0);
/// Joins along a new axis.
Tensor stack(const Tensors& parts, AxisArgument axis = 0);
/// Pads the last before.size() axes; a negative amount crops. Reflection does not repeat the edge.
/// Circular padding wraps first and crops after, unlike PyTorch's.
Tensor pad(const Tensor& x, const Shape& before, const Shape& after, Padding padding = Padding::zeros,
           PlainNumber fill = 0);
/// Each element minus the one before it.
Tensor diff(const Tensor& x, AxisArgument axis = -1);

/// result[i][j] = x[index[i][j]][j] for axis 0, and so on. A negative index counts from the end; one
/// out of range throws when evaluated.
Tensor gather(const Tensor& x, AxisArgument axis, const Tensor& index);
/// base, with values[i][j] added at [index[i][j]][j] for axis 0, and so on.
Tensor scatter_add(const Tensor& base, AxisArgument axis, const Tensor& index, const Tensor& values);
/// The positions of one axis that a list of indices names. Negative indices count from the end.
Tensor index_select(const Tensor& x, AxisArgument axis, const Tensor& index);

/// Pieces of `size` positions along an axis; the last may be shorter.
Tensors split(const Tensor& x, std::int64_t size, AxisArgument axis = 0);
/// Pieces of these sizes, which must add up to the axis's.
Tensors split(const Tensor& x, const std::vector<std::int64_t>& sizes, AxisArgument axis = 0);
/// The same, so that {n} is a list of one size.
inline Tensors split(const Tensor& x, std::initializer_list<std::int64_t> sizes, AxisArgument axis = 0) {
  return split(x, std::vector(sizes), axis);
}
/// At most `count` pieces of equal size; the last may be shorter.
Tensors chunk(const Tensor& x, std::int64_t count, AxisArgument axis = 0);
/// Moves the elements by a shift for each of the axes; what leaves at one end enters at the other.
/// Without axes, one shift moves them in row-major order.
Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes = {});
/// Copies of x side by side, with a count for each axis. Further counts, in front, add axes.
Tensor repeat(const Tensor& x, const Shape& counts);
/// The last two axes' lower triangle, with zeros above a diagonal. Diagonal 1 is the one above the main one.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// Their upper triangle, with zeros below a diagonal.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);
/// One diagonal of two axes, which are dropped. It becomes the last axis. As in PyTorch, the default is the first two
/// axes, so a batch of matrices needs `diagonal(x, 0, -2, -1)`.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, AxisArgument row_axis = 0, AxisArgument column_axis = 1);
/// [..., n] -> square matrices with those on a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& x, std::int64_t offset = 0);

}  // namespace weft

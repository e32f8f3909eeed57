// Shared by the ops that pick or join positions of an axis.
#pragma once

#include "ops/primitives.hpp"

namespace weft::detail {

/// The positions of `axis` that a list of indices names.
Tensor take_positions(const Tensor& x, int axis, const Tensor& list, IndexCheck check = IndexCheck::trusted);
/// The axes as a bit set; throws for one that is out of range or listed twice.
unsigned checked_axes(std::string_view op, const Axes& axes, int rank);

}  // namespace weft::detail

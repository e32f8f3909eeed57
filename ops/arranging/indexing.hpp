// Shared by the ops that pick or join positions of an axis.
#pragma once

#include "ops/primitives.hpp"

namespace weft::detail {

/// The positions of `axis` that a list of indices names.
Tensor take_positions(const Tensor& x, int axis, const Tensor& list, const IndexCheck* check = trusted);

}  // namespace weft::detail

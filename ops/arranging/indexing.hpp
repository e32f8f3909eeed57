// Shared by the ops that pick or join positions of an axis.
#pragma once

#include "ops/primitives.hpp"

namespace weft::detail {

/// The positions of `axis` that a list of indices names.
Tensor take_positions(const Tensor& x, int axis, const Tensor& list, const IndexCheck* check = trusted);

/// Integer labels as indices to be checked. Gathering would count a negative one from the end, so that is moved down by
/// the number of classes, out of range. bad_label is the complaint that goes with this.
Tensor label_indices(std::string_view op, const Tensor& labels, std::int64_t classes);
std::string bad_label(std::int64_t index, std::int64_t classes);

}  // namespace weft::detail

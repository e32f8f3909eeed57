#pragma once

#include "align/transform.hpp"

namespace align {

/// A picture of the two scans, and of the moving one in green over the fixed one in magenta, before and after.
/// Where they agree the overlay is grey, and outside the moving scan it is dim.
/// Volumes are shown by their middle slice.
weft::Tensor preview(const Scan& fixed, const Scan& moving, const Transform& transform, std::int64_t side = 384);

}  // namespace align

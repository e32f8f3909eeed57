// The area that each sample of a warp covers: see antialias.hpp.
#pragma once

#include <optional>

#include "ops/sampling/samplers.hpp"

namespace weft::detail {

/// Each is [N, *out], in the image's pixels. Lists have an entry for each of its axes, x first.
struct Footprint {
  Tensor length, width;  ///< At least 1.
  Tensors spacing;       ///< From one tap to the next.
  Tensors axis_widths;   ///< The width, or less along an axis that the footprint does not reach so far along.

  Tensor least_axis_width() const;
};

/// One [N, *out] tensor for each axis of an image of that size, x first.
Tensors pixel_positions(const SampleDefinition& sampler, const Tensor& positions, const Shape& size, DType dtype);
/// Nothing for a single sample.
std::optional<Footprint> footprint_of(const Tensors& pixels, double widest);

}  // namespace weft::detail

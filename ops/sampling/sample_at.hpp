// The composed form that the three samplers share.
#pragma once

#include <weft/sampling.hpp>

namespace weft::detail {

/// Samples `image` at one tensor of coordinates for each axis, x first, each [N, *out] -> [N, C, *out].
Tensor sample_at(const Tensor& image, const Tensors& coordinates, const SampleOptions& options);

}  // namespace weft::detail

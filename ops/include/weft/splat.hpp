/// @file
/// Forward warping: the samplers' adjoint.
#pragma once

#include <weft/sampling.hpp>

namespace weft {

/// values [N, C, *out], grid [N, *out, D] -> [N, C, *size]: adds each value to the pixels that grid_sample would read
/// at its point, with those weights. Either N may be 1. What lands outside is lost under Padding::zeros.
Tensor splat(const Tensor& values, const Tensor& grid, const Shape& size, const SampleOptions& options = {});
/// Moves each pixel of image [N, C, *size] by its flow, in pixels with x first: the adjoint of flow_sample.
Tensor flow_splat(const Tensor& image, const Tensor& flow, const SampleOptions& options = {});

}  // namespace weft

// The composed form that the samplers and the splats share.
#pragma once

#include <weft/sampling.hpp>

namespace weft::detail {

/// Of the four taps around a position that lies `t` past a pixel's centre.
Tensors bspline_weights(const Tensor& t);

/// Samples `image` at one tensor of coordinates for each axis, x first, each [N, *out] -> [N, C, *out].
/// A flow's coordinates count from `origins`, whole numbers that broadcast to them. The two are never added before the
/// fraction is split off, since f32 would round a small flow away far from pixel 0.
Tensor sample_at(const Tensor& image, const Tensors& coordinates, const SampleOptions& options,
                 const Tensors& origins = {});
/// Its adjoint: adds values [N, C, *out] to the pixels that it would read, in an image of zeros with this spatial size.
Tensor splat_at(const Tensor& values, const Shape& size, const Tensors& coordinates, const SampleOptions& options,
                const Tensors& origins);

}  // namespace weft::detail

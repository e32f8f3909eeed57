// Sampling that averages over each sample's footprint, from a pyramid.
//
// The steps from a sample to its neighbours span its footprint. The longest is its length, and the next its width.
// Level k of the pyramid has averaged over 2^k pixels, and is stored twice as finely, so that it can be interpolated.
// Three taps along the length each blend the two levels around the width: steps of 12 and 3 give a width of 4, a third
// of the length, and so three taps on level 2, about 4 pixels apart.
#pragma once

#include <weft/sampling.hpp>

namespace weft::detail {

/// `plain` is what the sampler gives without antialias, and stays where the warp does not shrink.
/// `pixels` has one [N, *out] tensor of positions for each axis of the image, x first, in plain's dtype.
Tensor antialiased(const Tensor& plain, const Tensor& image, const Tensors& pixels, const SampleOptions& options);

}  // namespace weft::detail

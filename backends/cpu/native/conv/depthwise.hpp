// A fast path for depthwise layers that keep the image's width. It takes a plane as one long row, in which every tap is
// a constant offset, and masks the taps that have wrapped around to another row. So short rows still fill whole
// vectors, and none is padded or copied on its own.
#pragma once

#include "backends/cpu/native/conv/correlation.hpp"
#include "backends/cpu/products/finish.hpp"

namespace weft::cpu {

bool suits_depthwise(const Correlation& work);
/// `weight` is dense, and finite: a masked tap gives 0, where padding would give NaN.
void correlate_depthwise(const Correlation& work, const float* source, const float* weight, float* target,
                         const Finish& finish);

}  // namespace weft::cpu

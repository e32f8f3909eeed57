// What turns the B-spline, which smooths, into Mode::spline, which passes through the pixels.
#pragma once

#include <weft/sampling.hpp>

namespace weft::detail {

/// The image whose B-spline, under these options, passes through the pixels of `image`.
Tensor coefficients_under(const SampleOptions& options, const Tensor& image);
/// The adjoint of that, for the splats.
Tensor spread_coefficients(const SampleOptions& options, const Tensor& image);

}  // namespace weft::detail

/// @file
/// Discrete Fourier transforms. A complex tensor has a last axis of 2, for the real and imaginary parts. Axes are
/// counted without that one, so -1 is the axis before it.
#pragma once

#include <weft/tensor.hpp>

namespace weft {

/// Complex to complex, along some axes. It is not scaled.
Tensor fft(const Tensor& z, const Axes& axes = -1);
/// The inverse of fft, which divides by the count of points.
Tensor ifft(const Tensor& z, const Axes& axes = -1);
/// Real to complex. Along the last of the axes, it keeps the first n / 2 + 1 of the n frequencies.
Tensor rfft(const Tensor& x, const Axes& axes = -1);
/// The inverse of rfft, with n points along the last of the axes. Frequencies beyond n / 2 are dropped, and missing
/// ones count as 0.
Tensor irfft(const Tensor& z, std::int64_t n, const Axes& axes = -1);

}  // namespace weft

// Keeping a long product within range, by moving powers of two out of its factors. That rounds nothing, and since the
// powers are off the tape, it changes no derivative.
#pragma once

#include <numbers>

#include "ops/primitives.hpp"

namespace weft::detail {

/// log2 |x|, off the tape. It is 0 for 0, infinity and NaN.
inline Tensor binary_magnitude(const Tensor& x) {
  const Tensor bits = log(abs(make_leaf(x, false))) * std::numbers::log2e;
  return where(is_finite(bits), bits, 0);
}

/// The nearest multiple of 16, so that ordinary numbers are left alone.
inline Tensor coarse_exponent(const Tensor& magnitude) { return round(magnitude * (1.0 / 16)) * 16; }

/// In two steps, since the power alone may be out of range.
inline Tensor times_power_of_two(const Tensor& x, const Tensor& exponent) {
  const double most = x.dtype() == DType::f32 ? 126 : 1022;
  const Tensor whole = clamp(exponent, -2 * most, 2 * most), half = floor(whole * 0.5);
  const Tensor root = pow(2, half);
  return x * root * (root * (whole - 2 * half + 1));
}

}  // namespace weft::detail

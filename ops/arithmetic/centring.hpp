// What the norm layers share.
#pragma once

#include <cmath>

#include "ops/primitives.hpp"

namespace weft::detail {

/// Along the axes that have size 1 in `kept`.
struct Centring {
  // Far from zero, the mean's rounding is as large as the deviations. The pass that sums their squares finds it too.
  Centring(const Tensor& x, const Shape& kept) {
    const Tensor rough = make_leaf(reduce(Reduction::mean, x, kept), false), shifted = x - rough;
    const Tensor rest = reduce(Reduction::mean, shifted, kept);
    const Tensor spread = reduce(Reduction::mean, square(shifted), kept) - square(rest);
    mean = rough + rest;
    centred = shifted - rest;
    variance = where(spread < 0, 0, spread);
  }

  Tensor mean, centred, variance;
};

/// 1 / sqrt(mean_square + epsilon). Squares that have overflowed give NaN, not a plausible 0.
inline Tensor inverse_root_of(const Tensor& mean_square, const Tensor& epsilon) {
  return 1 / sqrt(where(mean_square < HUGE_VAL, mean_square, NAN) + epsilon);
}

/// With mean 0 and variance 1 along those axes.
inline Tensor standardised(const Tensor& x, const Shape& kept, const Tensor& epsilon) {
  const Centring moments(x, kept);
  return moments.centred * inverse_root_of(moments.variance, epsilon);
}

inline Tensor standardised_gradient(const Tensor& x, const Shape& kept, const Tensor& epsilon,
                                    const Tensor& cotangent) {
  const Centring moments(x, kept);
  const Tensor scale = inverse_root_of(moments.variance, epsilon), result = moments.centred * scale;
  const Tensor along_result = reduce(Reduction::mean, chain_multiply(cotangent, result), kept);
  return chain_multiply(cotangent - reduce(Reduction::mean, cotangent, kept) - chain_multiply(along_result, result),
                        scale);
}

}  // namespace weft::detail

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

/// x / sqrt(mean_square + epsilon). Squares that have overflowed give NaN, not a plausible 0.
inline Tensor over_root_of(const Tensor& x, const Tensor& mean_square, const Tensor& epsilon) {
  return x / sqrt(where(mean_square < HUGE_VAL, mean_square, NAN) + epsilon);
}

}  // namespace weft::detail

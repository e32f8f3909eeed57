// norm and abs have a kink at 0, but their squares do not. The chain rule cannot see that: with a slope of 0 at the
// kink, it would give the square no curvature.
#pragma once

#include <weft/tensor.hpp>

namespace weft::detail {

/// `product` is a * b. If both are multiples of one norm or abs, this adds a term that is 0 and has that curvature.
Tensor with_curvature_at_zero(Tensor product, const Tensor& a, const Tensor& b);

}  // namespace weft::detail

/// @file
/// Einstein sums, and linear algebra on batches of small matrices.
#pragma once

#include <string_view>

#include <weft/tensor.hpp>

namespace weft {

/// Products summed over the letters that the result lacks, as in "bij,bjk->bik". `...` stands for axes that broadcast.
/// Without an arrow, the result has those, and then the letters that occur once, in ASCII order.
Tensor einsum(std::string_view equation, const Tensors& tensors);

/// The x for which a x = b, with a [..., n, n] and b [..., n, k]; the leading axes broadcast. A b of shape [n], or of
/// a's shape without its last axis, holds vectors. Integers give f32. A pivot of exactly 0 throws when evaluated.
Tensor solve(const Tensor& a, const Tensor& b);
/// The inverses of [..., n, n]. A pivot of exactly 0 throws when evaluated.
Tensor inverse(const Tensor& a);
/// [..., n, n] -> [...]: the determinants, with the right gradient at a singular matrix too.
Tensor det(const Tensor& a);

}  // namespace weft

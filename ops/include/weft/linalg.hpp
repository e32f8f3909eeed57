/// @file
/// Einstein sums, and linear algebra on batches of matrices.
#pragma once

#include <string_view>

#include <weft/tensor.hpp>

namespace weft {

/// Products summed over the letters that the result lacks, as in "bij,bjk->bik". `...` stands for axes that broadcast.
/// Without an arrow, the result has those, and then the letters that occur once, in ASCII order.
Tensor einsum(std::string_view equation, const Tensors& tensors);

/// The x for which a x = b, with a [..., n, n] and b [..., n, k]; the leading axes broadcast. A b of shape [n], or of
/// a's shape without its last axis, holds vectors. Integers give f32. A singular matrix throws when evaluated.
Tensor solve(const Tensor& a, const Tensor& b);
/// The inverses of [..., n, n]. A singular matrix throws when evaluated.
Tensor inverse(const Tensor& a);
/// [..., n, n] -> [...]: the determinants, with the right gradient at a singular matrix too.
Tensor det(const Tensor& a);

/// What slogdet gives: `const auto [sign, logabsdet] = slogdet(a);`
struct Slogdet {
  Tensor sign;       ///< 1, -1 or 0.
  Tensor logabsdet;  ///< The logarithm of the determinant's magnitude.
};
/// The determinants of [..., n, n], in a form that cannot overflow.
Slogdet slogdet(const Tensor& a);

/// The lower triangular l for which l l^T = a, or with `upper` its transpose. Only that triangle of a is read. A matrix
/// that is not positive definite throws when evaluated.
Tensor cholesky(const Tensor& a, FlagArgument upper = false);
/// As solve, but reads only one triangle of a. Without `left` it solves x a = b. With `unitriangular`, a's diagonal
/// counts as ones.
Tensor solve_triangular(const Tensor& a, const Tensor& b, FlagArgument upper, FlagArgument left = true,
                        FlagArgument unitriangular = false);

/// What qr gives for [..., m, n], with k the lesser of m and n.
struct Qr {
  Tensor q;  ///< [..., m, k], with orthonormal columns.
  Tensor r;  ///< [..., k, n], upper triangular.
};
/// The reduced factors for which q r = a.
Qr qr(const Tensor& a);
/// The x that brings a x closest to b, for a [..., m, n] and b as in solve. Of several, it is the shortest.
Tensor lstsq(const Tensor& a, const Tensor& b);

/// What eigh gives.
struct Eigh {
  Tensor values;   ///< [..., n], rising.
  Tensor vectors;  ///< [..., n, n], one to a column.
};
/// Of symmetric matrices. Only the lower triangle is read.
Eigh eigh(const Tensor& a);

/// What svd gives for [..., m, n], with k the lesser of m and n.
struct Svd {
  Tensor u;   ///< [..., m, k], with orthonormal columns.
  Tensor s;   ///< [..., k], falling.
  Tensor vh;  ///< [..., k, n], with orthonormal rows.
};
/// The reduced factors for which u diag(s) vh = a.
Svd svd(const Tensor& a);

}  // namespace weft

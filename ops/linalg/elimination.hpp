// Gaussian elimination from other ops, for batches [B, n, n] of tiny matrices.
#pragma once

#include <string>

#include <weft/linalg.hpp>

namespace weft::detail {

inline constexpr std::int64_t largest_unrolled = 4;
inline constexpr const char* singular_complaint =
    "expected an invertible matrix, got one that is singular to working precision";

/// A complaint about one matrix of a batch.
std::string at_place(const char* complaint, std::int64_t place);

/// The batches must be equal. Both throw, when evaluated, if a matrix is singular.
Tensor unrolled_solution(const Tensor& a, const Tensor& b);
Tensor unrolled_inverse(const Tensor& a);
Slogdet unrolled_slogdet(const Tensor& a);
/// Gives [B, 1, 1].
Tensor unrolled_determinant(const Tensor& a);

}  // namespace weft::detail

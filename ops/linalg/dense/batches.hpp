// The arguments of the matrix ops, as batches [B, rows, columns].
#pragma once

#include <functional>
#include <string_view>

#include <weft/tensor.hpp>

namespace weft::detail {

/// The most that rows x columns x the lesser of the two may be: some minutes of work.
inline constexpr double most_direct_work = 0x1p42, most_iterative_work = 0x1p36;

/// The leading axes of matrices that are within the limit.
Shape batch_of(std::string_view op, const Tensor& a, double most_work);
Shape batch_of_squares(std::string_view op, const Tensor& a, double most_work);
/// In f32 or f64.
Tensor as_batch(const Tensor& a);
/// One of the factors that lie end to end in each row of `all`.
Tensor factor_at(const Tensor& all, std::int64_t first, const Shape& batch, const Shape& own);

/// Checks b against a, broadcasts them, and gives the x of solver(a, b) its shape. A batch of 1 stands for all.
Tensor solved_by(std::string_view op, const Tensor& a, const Tensor& b,
                 const std::function<Tensor(const Tensor&, const Tensor&)>& solver);

/// Throws the complaint of the first matrix that has one.
void for_each_matrix(const char* op, std::int64_t batch, std::int64_t elements,
                     const std::function<const char*(std::int64_t)>& run);

}  // namespace weft::detail

/// @file
/// Reductions, running totals, sorting and products. An empty list of axes reduces nothing.
#pragma once

#include <cstdint>

#include <weft/tensor.hpp>

namespace weft {

/// The sum of everything. Integers and booleans give i64.
Tensor sum(const Tensor& x);
/// The sum over some axes.
Tensor sum(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// The mean of everything. Integers and booleans give f32.
Tensor mean(const Tensor& x);
/// The mean over some axes.
Tensor mean(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// The smallest element. Propagates NaN; ties share the gradient.
Tensor min(const Tensor& x);
/// The smallest along some axes.
Tensor min(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// The largest element. Propagates NaN; ties share the gradient.
Tensor max(const Tensor& x);
/// The largest along some axes.
Tensor max(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// The i64 position of the first maximum, or first NaN, along an axis, which is dropped.
Tensor argmax(const Tensor& x, AxisArgument axis);
/// The i64 position of the first minimum, or first NaN, along an axis, which is dropped.
Tensor argmin(const Tensor& x, AxisArgument axis);
/// The row-major position of the first maximum of everything.
Tensor argmax(const Tensor& x);
/// The row-major position of the first minimum of everything.
Tensor argmin(const Tensor& x);
/// The product of everything. Integers and booleans give i64.
Tensor prod(const Tensor& x);
/// The product over some axes.
Tensor prod(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// Whether any element is true, or not zero.
Tensor any(const Tensor& x);
/// The same along some axes.
Tensor any(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// Whether every element is true, or not zero.
Tensor all(const Tensor& x);
/// The same along some axes.
Tensor all(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// log(sum(exp(x))) of everything, without its overflow.
Tensor logsumexp(const Tensor& x);
/// The same over some axes.
Tensor logsumexp(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);
/// The unbiased variance of everything.
Tensor var(const Tensor& x);
/// The squared deviations from the mean along some axes, summed and divided by their count minus `correction`.
Tensor var(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false, double correction = 1);
/// The square root of var, with slope 0 at 0.
Tensor stddev(const Tensor& x);
/// The same along some axes.
Tensor stddev(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false, double correction = 1);
/// x divided by its Euclidean norm along some axes, or by `epsilon` if that is larger.
Tensor normalize(const Tensor& x, const Axes& axes = 1, double epsilon = 1e-12);
/// The Euclidean norm of everything, with slope 0 at 0. Its squares neither overflow nor vanish.
Tensor norm(const Tensor& x);
/// The same along some axes.
Tensor norm(const Tensor& x, const Axes& axes, FlagArgument keep_axes = false);

/// Running sums along an axis. Integers and booleans give i64.
Tensor cumsum(const Tensor& x, AxisArgument axis);
/// Running products along an axis, with the right gradient at zeros. Integers and booleans give i64.
Tensor cumprod(const Tensor& x, AxisArgument axis);

/// The values in order along an axis. NaN counts as the largest.
Tensor sort(const Tensor& x, AxisArgument axis = -1, FlagArgument descending = false);
/// The i64 positions that sort's values come from. Equal values keep their order.
Tensor argsort(const Tensor& x, AxisArgument axis = -1, FlagArgument descending = false);
/// What topk gives: `const auto [values, indices] = topk(x, 5);`
struct TopK {
  Tensor values;   ///< The most extreme first.
  Tensor indices;  ///< Their i64 positions; of equal values, the earliest first.
};
/// The k largest, or smallest, values along an axis. NaN counts as the largest.
TopK topk(const Tensor& x, std::int64_t k, AxisArgument axis = -1, FlagArgument largest = true);

/// exp(x), scaled to sum to 1 along an axis.
Tensor softmax(const Tensor& x, AxisArgument axis = -1);
/// The logarithm of softmax, without its underflow.
Tensor log_softmax(const Tensor& x, AxisArgument axis = -1);
/// Matrix product, batched and broadcast. A vector is a row on the left and a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace weft

/// @file
/// Reductions and products. An empty list of axes reduces nothing.
#pragma once

#include <weft/tensor.hpp>

namespace weft {

/// The sum of everything. Integers and booleans give i64.
Tensor sum(const Tensor& x);
/// The sum over some axes.
Tensor sum(const Tensor& x, const Axes& axes, bool keep_axes = false);
/// The mean of everything. Integers and booleans give f32.
Tensor mean(const Tensor& x);
/// The mean over some axes.
Tensor mean(const Tensor& x, const Axes& axes, bool keep_axes = false);
/// The smallest element. Propagates NaN; ties share the gradient.
Tensor min(const Tensor& x);
/// The smallest along some axes.
Tensor min(const Tensor& x, const Axes& axes, bool keep_axes = false);
/// The largest element. Propagates NaN; ties share the gradient.
Tensor max(const Tensor& x);
/// The largest along some axes.
Tensor max(const Tensor& x, const Axes& axes, bool keep_axes = false);
/// The i64 position of the first maximum, or first NaN, along an axis, which is dropped.
Tensor argmax(const Tensor& x, int axis);
/// exp(x), scaled to sum to 1 along an axis.
Tensor softmax(const Tensor& x, int axis = -1);
/// The logarithm of softmax, without its underflow.
Tensor log_softmax(const Tensor& x, int axis = -1);
/// Matrix product, batched and broadcast. A vector is a row on the left and a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace weft

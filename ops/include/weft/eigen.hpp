/// @file
/// To and from Eigen. Outside the umbrella header, because it needs Eigen's.
#pragma once

#include <Eigen/Core>

#include <string>

#include <weft/creation.hpp>

namespace weft {

/// A tensor's elements as Eigen sees them.
template <class T>
using EigenView = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

namespace detail {
template <class T>
EigenView<T> as_eigen(const char* op, const T* data, const Shape& shape) {
  if (shape.size() > 2) throw Error(std::string(op) + ": expected at most 2 axes, got " + std::to_string(shape.size()));
  return {data, shape.empty() ? 1 : shape[0], shape.size() < 2 ? 1 : shape[1]};
}
}  // namespace detail

/// Evaluates any dense expression, in either storage order, into a tensor. A type that is always a vector gives one
/// axis.
template <class Expression>
Tensor from_eigen(const Eigen::DenseBase<Expression>& expression) {
  using T = typename Expression::Scalar;
  const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> dense = expression.derived().matrix();
  return from_data(std::span<const T>(dense.data(), static_cast<std::size_t>(dense.size())),
                   Expression::IsVectorAtCompileTime ? Shape(dense.size()) : Shape{dense.rows(), dense.cols()});
}

/// Evaluates a tensor of up to 2 axes and copies it, converted to T. One axis gives a column.
template <class T>
Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const Tensor& tensor) {
  return detail::as_eigen("to_eigen", tensor.to_vector<T>().data(), tensor.shape());
}

/// The same without a copy. T must be the dtype, and the view lives as long as the tensor.
template <class T>
EigenView<T> eigen_view(const Tensor& tensor) {
  return detail::as_eigen("eigen_view", tensor.data<T>().data(), tensor.shape());
}
/// A temporary's elements would dangle.
template <class T>
void eigen_view(const Tensor&&) = delete;

}  // namespace weft

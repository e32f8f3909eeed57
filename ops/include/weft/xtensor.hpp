/// @file
/// To and from xtensor. Outside the umbrella header, because it needs xtensor's.
#pragma once

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#else
#include <xtensor/xstorage.hpp>
#if defined(__clang__) && __clang_major__ >= 19
// Before 0.26, xtensor has several specialisations for this case, which clang 19 finds ambiguous.
template <class To, class From>
struct xt::rebind_container<To, xt::svector<From> > {
  using type = xt::svector<To>;
};
#endif
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#endif

#include <algorithm>
#include <type_traits>
#include <vector>

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>

namespace weft {

/// Evaluates any xtensor expression, in any layout, into a tensor. The dtype follows the element type.
template <class Expression>
Tensor from_xtensor(const xt::xexpression<Expression>& expression) {
  using Element = std::remove_cv_t<typename Expression::value_type>;
  const xt::xarray<Element, xt::layout_type::row_major>& dense = expression.derived_cast();
  return from_data(std::span<const Element>(dense.data(), dense.size()),
                   std::vector<std::int64_t>(dense.shape().begin(), dense.shape().end()));
}

/// Evaluates a tensor and copies it, converted to T.
template <class T>
xt::xarray<T, xt::layout_type::row_major> to_xtensor(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  const std::vector<T> values = tensor.to_vector<T>();
  auto array =
      xt::xarray<T, xt::layout_type::row_major>::from_shape(std::vector<std::size_t>(shape.begin(), shape.end()));
  std::copy(values.begin(), values.end(), array.data());
  return array;
}

/// The same without a copy, read-only. T must be the dtype, and the view lives as long as the tensor.
template <class T>
auto xtensor_view(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  const std::span<const T> values = tensor.data<T>();
  return xt::adapt<xt::layout_type::row_major>(values.data(), values.size(), xt::no_ownership(),
                                               std::vector<std::size_t>(shape.begin(), shape.end()));
}
/// A temporary's elements would dangle.
template <class T>
void xtensor_view(const Tensor&&) = delete;

}  // namespace weft

// Buffers as xtensor arrays. Every dtype widens to double or int64 and back, so each op is written twice at most.
// An f32 sum, product, quotient or root is the same whether it is rounded once or by way of double.
#pragma once

#include <weft/xtensor.hpp>

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/core/xvectorize.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xbroadcast.hpp>
#else
#include <xtensor/xbroadcast.hpp>
#include <xtensor/xmanipulation.hpp>
#include <xtensor/xvectorize.hpp>
#endif

#include "backends/plan/device.hpp"

namespace weft::reference {

using Sizes = std::vector<std::size_t>;
inline Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

template <class Wide>
xt::xarray<Wide> load(plan::Buffer& buffer, DType dtype, const Shape& shape) {
  auto array = xt::xarray<Wide>::from_shape(sizes_of(shape));
  detail::visit_dtype(dtype, [&]<class T>(T) {
    std::transform(buffer.as<T>(), buffer.as<T>() + array.size(), array.data(), detail::convert<Wide, T>);
  });
  return array;
}

template <class Wide>
void store(const xt::xarray<Wide>& array, plan::Buffer& buffer, DType dtype) {
  detail::visit_dtype(dtype, [&]<class T>(T) {
    std::transform(array.data(), array.data() + array.size(), buffer.as<T>(), detail::convert<T, Wide>);
  });
}

/// Integers wrap on overflow.
template <class Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
template <class Wide>
Wide plus(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
}
/// NaN wins in both.
template <class Wide>
Wide smaller(Wide a, Wide b) {
  return a < b || std::isnan(a) ? a : b;
}
template <class Wide>
Wide larger(Wide a, Wide b) {
  return a > b || std::isnan(a) ? a : b;
}

void run_map(const plan::SinglePrimitive& primitive, const plan::Bindings& bindings);

}  // namespace weft::reference

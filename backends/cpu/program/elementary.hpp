// xsimd's elementary functions, mended at the ends of their range.
#pragma once

#include <limits>
#include <xsimd/xsimd.hpp>

namespace weft::cpu::WEFT_ISA {

/// function(x), for one that is flat beyond `bound`. It never meets NaN or a huge number, which xsimd's exp and all
/// that is built on it would cast to an integer.
template <class T, class Function>
[[gnu::always_inline]] inline xsimd::batch<T> within(T bound, xsimd::batch<T> x, Function function) {
  using Batch = xsimd::batch<T>;
  const Batch tame = xsimd::select(x > Batch(-bound), xsimd::select(x < Batch(bound), x, Batch(bound)), Batch(-bound));
  return xsimd::select(xsimd::isnan(x), x, function(tame));
}

// xsimd's gives up a little before the result overflows, and where it turns denormal. Such arguments take two steps.
template <class T>
xsimd::batch<T> exponential(xsimd::batch<T> argument) {
  using Batch = xsimd::batch<T>;
  const Batch safe(sizeof(T) == 4 ? 80 : 700);
  if (xsimd::all(xsimd::abs(argument) <= safe)) return xsimd::exp(argument);
  return within(T{1000}, argument, [&](Batch x) {
    const Batch step = xsimd::select(x > safe, Batch(64), xsimd::select(x < -safe, Batch(-64), Batch(0)));
    return xsimd::exp(x - step) * xsimd::exp(step);
  });
}

// xsimd's misreads the exponent of a denormal double.
template <class T>
xsimd::batch<T> logarithm(xsimd::batch<T> x) {
  using Batch = xsimd::batch<T>;
  constexpr T least_normal = std::numeric_limits<T>::min();
  const auto is_tiny = x < Batch(least_normal);
  if (!xsimd::any(is_tiny)) return xsimd::log(x);
  const Batch scale = xsimd::select(is_tiny, Batch(T{0x1p60}), Batch(1));
  return xsimd::log(x * scale) - xsimd::log(scale);
}

template <class T>
xsimd::batch<T> logistic(xsimd::batch<T> x) {
  using Batch = xsimd::batch<T>;
  const Batch small = exponential(-xsimd::abs(x));
  return xsimd::select(x < Batch(0), small, Batch(1)) / (Batch(1) + small);
}

template <class T>
xsimd::batch<T> hyperbolic_tangent(xsimd::batch<T> argument) {
  return within(T{30}, argument, [](xsimd::batch<T> x) { return xsimd::tanh(x); });
}

template <class T>
xsimd::batch<T> error_function(xsimd::batch<T> argument) {
  return within(T{8}, argument, [](xsimd::batch<T> x) { return xsimd::erf(x); });
}

}  // namespace weft::cpu::WEFT_ISA

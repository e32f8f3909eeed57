// The cpu backend's own elementary functions, against the C library's in long double.
#include <cmath>
#include <limits>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{2.5}, T{3}, T{7}, T{88.5},
                       T{100}, T{709.5}, T{740}, T{0x1p23}, T{0x1p60}, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

/// Of either sign, with exponents from `lowest` to `highest`.
template <class T>
std::vector<T> drawn_values(int seed, int lowest, int highest) {
  std::mt19937 random(seed);
  std::vector<T> values(20'001);
  for (T& value : values) {
    const double fraction = std::uniform_real_distribution(-2.0, 2.0)(random);
    value = static_cast<T>(std::ldexp(fraction, static_cast<int>(between(random, lowest, highest))));
  }
  return values;
}

template <class T>
Tensor as_tensor(const std::vector<T>& values) {
  return from_data(values, std::ssize(values));
}

/// In units of the last place. Infinite if only one is NaN or infinite, or if their signs differ.
template <class T>
double error_of(T actual, long double exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(actual)) return std::isnan(rounded) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(rounded) != std::signbit(actual)) return INFINITY;
  if (std::isinf(rounded) || std::isinf(actual)) return rounded == actual ? 0 : INFINITY;
  const T unit = std::abs(rounded) - std::nextafter(std::abs(rounded), T{-1});
  return static_cast<double>(std::abs(actual - exact) / std::max(unit, std::numeric_limits<T>::denorm_min()));
}

template <class T, class Exact>
void check_errors(const Tensor& result, const std::vector<T>& x, const std::vector<T>& y, const Exact& exact,
                  double most) {
  const auto actual = result.data<T>();
  double largest = 0;
  std::size_t worst = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double error = error_of(actual[i], exact(static_cast<long double>(x[i]), static_cast<long double>(y[i])));
    if (error > largest) worst = i;
    largest = std::max(largest, error);
  }
  CAPTURE(sizeof(T), x[worst], y[worst], actual[worst]);
  CHECK(largest <= most);
}

template <class T>
void check_functions() {
  const int widest = std::numeric_limits<T>::max_exponent - 2;
  for (const auto& x : {special_values<T>(), drawn_values<T>(1, -4, 6), drawn_values<T>(2, 6, 45),
                        drawn_values<T>(3, -widest - 20, widest)}) {
    const Tensor input = as_tensor(x);
    check_errors(exp(input), x, x, [](auto a, auto) { return std::exp(a); }, 2);
    check_errors(log(input), x, x, [](auto a, auto) { return std::log(a); }, 2);
    check_errors(sin(input), x, x, [](auto a, auto) { return std::sin(a); }, 3);
    check_errors(cos(input), x, x, [](auto a, auto) { return std::cos(a); }, 3);
    check_errors(tanh(input), x, x, [](auto a, auto) { return std::tanh(a); }, 4);
    check_errors(expm1(input), x, x, [](auto a, auto) { return std::expm1(a); }, 4);
    check_errors(log1p(input), x, x, [](auto a, auto) { return std::log1p(a); }, 4);
    check_errors(erf(input), x, x, [](auto a, auto) { return std::erf(a); }, 6);
    check_errors(atan(input), x, x, [](auto a, auto) { return std::atan(a); }, 4);
    check_errors(tan(input), x, x, [](auto a, auto) { return std::tan(a); }, 6);
    check_errors(asin(input), x, x, [](auto a, auto) { return std::asin(a); }, 6);
    check_errors(acos(input), x, x, [](auto a, auto) { return std::acos(a); }, 6);
    check_errors(sinh(input), x, x, [](auto a, auto) { return std::sinh(a); }, 8);
    check_errors(cosh(input), x, x, [](auto a, auto) { return std::cosh(a); }, 8);
    check_errors(asinh(input), x, x, [](auto a, auto) { return std::asinh(a); }, 6);
    check_errors(acosh(input), x, x, [](auto a, auto) { return std::acosh(a); }, 6);
    check_errors(atanh(input), x, x, [](auto a, auto) { return std::atanh(a); }, 6);
  }
}

TEST_CASE("elementary functions are within a few units of the last place") {
  check_functions<float>();
  check_functions<double>();
}

template <class T>
void check_powers_and_remainders() {
  const auto power = [](auto a, auto b) { return std::pow(a, b); };
  const auto modulo = [](auto a, auto b) {
    const long double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  };
  const auto check_pairs = [&](const std::vector<T>& x, const std::vector<T>& y) {
    check_errors(pow(as_tensor(x), as_tensor(y)), x, y, power, 4);
    check_errors(atan2(as_tensor(x), as_tensor(y)), x, y, [](auto a, auto b) { return std::atan2(a, b); }, 5);
    check_errors(remainder(as_tensor(x), as_tensor(y)), x, y, modulo, 1);
  };
  std::vector<T> left, right;
  for (const T a : special_values<T>()) {
    for (const T b : special_values<T>()) {
      left.push_back(a);
      right.push_back(b);
    }
  }
  check_pairs(left, right);
  check_pairs(drawn_values<T>(4, -10, 10), drawn_values<T>(5, -3, 6));
  check_pairs(drawn_values<T>(6, -1, 0), drawn_values<T>(7, 3, 9));
  for (const auto& x : {special_values<T>(), drawn_values<T>(8, -10, 10)}) {
    for (const T exponent : {T{-2}, T{-1}, T{-0.5}, T{0}, T{0.5}, T{1}, T{2}, T{2.25}, T{3}, T{4}, T{5}}) {
      check_errors(pow(as_tensor(x), static_cast<double>(exponent)), x, std::vector<T>(x.size(), exponent), power, 4);
    }
  }
}

TEST_CASE("pow, atan2 and remainder agree with the C library, special cases included") {
  check_powers_and_remainders<float>();
  check_powers_and_remainders<double>();
}

TEST_CASE("whole powers of whole numbers are exact") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    check_values(pow(full({6}, 10, dtype), cast(arange(6), dtype)), {1, 10, 100, 1000, 10'000, 100'000});
    check_values(pow(cast(arange(5) - 1, dtype), 7), {-1, 0, 1, 128, 2187});
  }
}

TEST_CASE("an element's function does not depend on its neighbours") {
  std::mt19937 random(9);
  const Tensor x = uniform(random, {500, 1}, DType::f32, 0, 9);
  const Tensor beside_others = evaluated(concat({x, x * 1e30, x * NAN, -x * 1e-42}, 1));
  for (const auto function : std::initializer_list<Tensor (*)(const Tensor&)>{
           exp, log, sin, cos, tanh, [](const Tensor& base) { return pow(base, 2.2); }}) {
    check_close(slice(evaluated(function(beside_others)), 1, 0, 1), function(x));
  }
}

}  // namespace
}  // namespace weft::test

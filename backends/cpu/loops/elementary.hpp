// The elementary functions that have no branch, written once for the interpreter's vectors and the compiler's symbols.
// So both give the same bits. T is the type of a lane, and V has the operators, `abs` and `select`.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "core/graph/opcode.hpp"

namespace weft::cpu {

/// The rest of what V needs: multiply_add(a, b, c); shifted_left(x, bits) on a lane's bits; and scaled(x, n), which
/// is x 2^n in one instruction, where can_scale(x) says so.
template <class V>
struct Vectors;

/// Lowest power first. The even and the odd powers are two chains, which the CPU overlaps.
template <int Count, class T, class V>
[[gnu::always_inline]] inline V polynomial(const double* coefficients, V x) {
  static_assert(Count % 2 == 0);
  const auto coefficient = [&](int i) { return V(static_cast<T>(coefficients[i])); };
  V even = coefficient(Count - 2), odd = coefficient(Count - 1);
#pragma GCC unroll 12
  for (int i = Count - 4; i >= 0; i -= 2) {
    even = Vectors<V>::multiply_add(even, x * x, coefficient(i));
    odd = Vectors<V>::multiply_add(odd, x * x, coefficient(i + 1));
  }
  return Vectors<V>::multiply_add(odd, x, even);
}

/// Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the lowest bits.
template <class T>
inline constexpr T exponent_shifter = sizeof(T) == 4 ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
/// The first part of ln 2 is short, so that its product with an exponent is exact.
template <class T>
inline constexpr T ln2_high = sizeof(T) == 4 ? 0x1.63p-1 : 0x1.62e42feep-1;
template <class T>
inline constexpr auto ln2_low = static_cast<T>(sizeof(T) == 4 ? -2.12194440054690583e-4 : 1.90821492927058770e-10);

template <class T, class V>
[[gnu::always_inline]] inline V power_of_two(V shifted) {
  return Vectors<V>::shifted_left(shifted, fraction_bits<T>);
}

/// The smaller of the two, and NaN if x is.
template <class T, class V>
[[gnu::always_inline]] inline V at_most(V x, T bound) {
  return select(x > V(bound), V(bound), x);
}

/// e^x = (1 + growth) 2^n.
template <class T, class V>
struct SplitExponential {
  V n, growth;

  /// Of x + rest, where the rest is far smaller.
  template <class... Rest>
  [[gnu::always_inline]] explicit SplitExponential(V x, Rest... rest) {
    constexpr double series[] = {1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
                                 1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    constexpr int terms = sizeof(T) == 4 ? 6 : 12;
    const V shifter(exponent_shifter<T>);
    n = Vectors<V>::multiply_add(x, V(static_cast<T>(1.4426950408889634)), shifter) - shifter;
    const V r =
        Vectors<V>::multiply_add(n, V(-ln2_low<T>), (Vectors<V>::multiply_add(n, V(-ln2_high<T>), x) + ... + rest));
    growth = Vectors<V>::multiply_add(polynomial<terms, T>(series, r), r * r, r);
  }

  /// In two steps, so that it is rounded once even if it is denormal.
  [[gnu::always_inline]] V value() const {
    if (Vectors<V>::can_scale(n)) return Vectors<V>::scaled(growth + V(T{1}), n);
    const V shifter(exponent_shifter<T>), half = Vectors<V>::multiply_add(n, V(T{0.5}), shifter);
    return (growth + V(T{1})) * power_of_two<T>(half) * power_of_two<T>(n - (half - shifter) + shifter);
  }
};

/// It makes no denormal on the way to 0, so the minus infinities of a masked softmax cost nothing.
template <class T, class V>
[[gnu::always_inline]] inline V exponential(V argument) {
  const auto vanishes = argument < V(T{sizeof(T) == 4 ? -104 : -746});
  const V zero(T{0}), x = select(vanishes, zero, at_most(argument, T{sizeof(T) == 4 ? 89 : 710}));
  return select(vanishes, zero, SplitExponential<T, V>(x).value());
}

template <class T, class V>
[[gnu::always_inline]] inline V logistic(V x) {
  const V one(T{1}), small = exponential<T>(x | V(-T{0}));
  return select(x < V(T{0}), small, one) / (one + small);
}

/// g / (g + 2) with g = e^(2 |x|) - 1, which loses nothing near 0.
template <class T, class V>
[[gnu::always_inline]] inline V hyperbolic_tangent(V x) {
  const V size = at_most(abs(x), T{20});
  const SplitExponential<T, V> split(size + size);
  const V scale = power_of_two<T>(split.n + V(exponent_shifter<T>));
  const V g = Vectors<V>::multiply_add(split.growth, scale, scale - V(T{1}));
  return g / (g + V(T{2})) | (x & V(-T{0}));
}

/// erfc(a) = e^(-a^2) t (1 + u P(u)) with t = 2 / (2 + a) = 1 + u. P is a fit up to where erfc vanishes.
template <class T, class V>
[[gnu::always_inline]] inline V complementary_error_function(V argument) {
  constexpr bool is_single = sizeof(T) == 4;
  // With a relative error of 5e-8.
  constexpr double single_fit[] = {1.25675266,   0.486265695,  -0.21459974,  -0.117914885,
                                   0.0254332485, -0.146170529, -0.186029635, -0.0585363875};
  // In powers of u + 1/2.
  constexpr double double_fit[] = {
      0.978417294757977,    0.5825132206883304,    0.04713807115243483,  -0.19726170974904803, -0.05035282926597522,
      0.10662826348529986,  0.015457355272223295,  -0.0762591760284711,  0.017228455052686616, 0.05205475538930917,
      -0.04382806692529414, -0.01771210157747333,  0.05343150007210991,  -0.02529758108833307, -0.031961287048649326,
      0.05636183201319892,  -0.020494870916369968, -0.04584872414820645, 0.07201129149550738,  -0.008232569244742076,
      -0.07539231288717842, 0.05134658924273143,   0.03101562528124063,  -0.03309594039546686};
  const V two(T{2}), sign(-T{0}), a = at_most(abs(argument), T{28});
  const V t = two / (a + two), u = a * t * V(T{-0.5});
  const V fit = is_single ? polynomial<8, T>(single_fit, u) : polynomial<24, T>(double_fit, u + V(T{0.5}));
  V decay = exponential<T>(argument * argument ^ sign);
  // The exponential magnifies the square's rounding error.
  if constexpr (!is_single)
    decay = Vectors<V>::multiply_add(decay, Vectors<V>::multiply_add(a ^ sign, a, a * a), decay);
  const V tail = decay * abs(t * Vectors<V>::multiply_add(fit, u, V(T{1})));
  return select(argument < V(T{0}), two - tail, tail);
}

template <class T, class V>
[[gnu::always_inline]] inline V error_function(V x) {
  constexpr int terms = sizeof(T) == 4 ? 6 : 12;
  // 2 / sqrt(pi) times (-1)^n / (n! (2n + 1)), with 1 taken off the first.
  constexpr auto series = [] {
    std::array<double, terms> coefficients = {};
    double factor = 2 * std::numbers::inv_sqrtpi;
    for (int n = 0; n < terms; factor /= -++n) coefficients[n] = factor / (2 * n + 1);
    coefficients[0] = 0.12837916709551257;
    return coefficients;
  }();
  const V size = abs(x), near = at_most(size, T{0.5});
  const V by_series = Vectors<V>::multiply_add(polynomial<terms, T>(series.data(), near * near), near, near);
  const V by_tail = V(T{1}) - complementary_error_function<T>(at_most(size, T{6}));
  return select(size < V(T{0.5}), by_series, by_tail) | (x & V(-T{0}));
}

constexpr bool is_elementary(detail::Opcode opcode) {
  using enum detail::Opcode;
  return opcode == exp || opcode == sigmoid || opcode == tanh || opcode == erf || opcode == erfc;
}

template <class T, class V>
V elementary(detail::Opcode opcode, V x) {
  if (opcode == detail::Opcode::exp) return exponential<T>(x);
  if (opcode == detail::Opcode::sigmoid) return logistic<T>(x);
  if (opcode == detail::Opcode::erf) return error_function<T>(x);
  return opcode == detail::Opcode::tanh ? hyperbolic_tangent<T>(x) : complementary_error_function<T>(x);
}

}  // namespace weft::cpu

// The elementary functions that only the interpreter has. A lane's result never depends on the other lanes, so no cut
// of the work changes it.
#pragma once

#include <cstdint>
#include <limits>

#include "backends/cpu/loops/elementary.hpp"
#include "backends/cpu/simd/vectors.hpp"

template <class T>
struct weft::cpu::Vectors<xsimd::batch<T>> {
  using Batch = xsimd::batch<T>;
  [[gnu::always_inline]] static Batch multiply_add(Batch a, Batch b, Batch c) {
    return WEFT_ISA::multiply_add(a, b, c);
  }
  static constexpr bool can_scale(const Batch&) { return sizeof(Batch) == 64; }
  [[gnu::always_inline]] static Batch scaled(Batch x, [[maybe_unused]] Batch n) {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) x = _mm512_scalef_ps(x, n);
    if constexpr (sizeof(T) == 8) x = _mm512_scalef_pd(x, n);
#endif
    return x;
  }
  [[gnu::always_inline]] static Batch shifted_left(Batch x, int bits) {
    using Bits = WEFT_ISA::Lanes<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
    using Register = typename Batch::register_type;
    return reinterpret_cast<Register>(reinterpret_cast<Bits>(Register(x)) << bits);
  }
};

namespace weft::cpu::WEFT_ISA {

/// function(x), for one that is flat beyond `bound`. It never meets NaN or a huge number, which xsimd's exp and all
/// that is built on it would cast to an integer.
template <class T, class Function>
[[gnu::always_inline]] inline xsimd::batch<T> within(T bound, xsimd::batch<T> x, Function function) {
  using Batch = xsimd::batch<T>;
  const Batch tame = xsimd::select(x > Batch(-bound), xsimd::select(x < Batch(bound), x, Batch(bound)), Batch(-bound));
  return xsimd::select(xsimd::isnan(x), x, function(tame));
}

template <class T>
using BitsOf = Lanes<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class T>
[[gnu::always_inline]] inline BitsOf<T> bits_of(xsimd::batch<T> x) {
  return reinterpret_cast<BitsOf<T>>(typename xsimd::batch<T>::register_type(x));
}
template <class T>
[[gnu::always_inline]] inline Lanes<T> lanes_in(xsimd::batch<T> x) {
  return reinterpret_cast<Lanes<T>>(bits_of(x));
}
template <class T>
[[gnu::always_inline]] inline xsimd::batch<T> from_bits(BitsOf<T> bits) {
  return reinterpret_cast<typename xsimd::batch<T>::register_type>(bits);
}

/// `results`, with function(lane) in the lanes that are not `is_done`. It is the C library's turn for rare arguments.
template <class T, class Function>
[[gnu::noinline]] xsimd::batch<T> completed(xsimd::batch<T> results, xsimd::batch_bool<T> is_done, Function function) {
  using Batch = xsimd::batch<T>;
  T values[Batch::size], flags[Batch::size];
  results.store_unaligned(values);
  xsimd::select(is_done, Batch(1), Batch(0)).store_unaligned(flags);
  for (std::size_t i = 0; i < Batch::size; ++i) {
    if (flags[i] == 0) values[i] = static_cast<T>(function(i));
  }
  return Batch::load_unaligned(values);
}

/// A positive normal x = fraction * 2^n, with the fraction between the roots of 1/2 and 2.
template <class T>
struct SplitNumber {
  xsimd::batch<T> n, fraction;

  [[gnu::always_inline]] explicit SplitNumber(xsimd::batch<T> x) {
    using Batch = xsimd::batch<T>;
    const Batch shifter(exponent_shifter<T>);
    const BitsOf<T> one = bits_of(Batch(1)), root_of_half = bits_of(Batch(static_cast<T>(0.7071067811865476)));
    const BitsOf<T> field = (bits_of(x) + (one - root_of_half)) >> fraction_bits<T>;
    n = from_bits<T>(field + (bits_of(shifter) - (one >> fraction_bits<T>))) - shifter;
    fraction = from_bits<T>(bits_of(x) + one - (field << fraction_bits<T>));
  }
};

/// With s = (f - 1) / (f + 1), log f = 2 s + s^3 times this of s^2.
template <int Terms, class T>
[[gnu::always_inline]] inline xsimd::batch<T> logarithm_tail(xsimd::batch<T> square) {
  constexpr double series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11, 2. / 13,
                               2. / 15, 2. / 17, 2. / 19, 2. / 21, 2. / 23, 2. / 25};
  return polynomial<Terms, T>(series, square);
}

template <class T>
[[gnu::always_inline]] inline xsimd::batch<T> logarithm_of_normal(xsimd::batch<T> x, xsimd::batch<T> more_twos) {
  using Batch = xsimd::batch<T>;
  const SplitNumber<T> split(x);
  const Batch n = split.n + more_twos, d = split.fraction - T{1}, s = d / (split.fraction + T{1});
  // 2 s = d - s d, and d is exact.
  const Batch correction = multiply_add(logarithm_tail < sizeof(T) == 4 ? 4 : 10 > (s * s), s * s, -d);
  return multiply_add(n, Batch(ln2_high<T>), d + multiply_add(s, correction, n * ln2_low<T>));
}

template <class T>
[[gnu::always_inline]] inline xsimd::batch<T> logarithm(xsimd::batch<T> x) {
  using Batch = xsimd::batch<T>;
  constexpr T least_normal = std::numeric_limits<T>::min(), infinity = std::numeric_limits<T>::infinity();
  if (xsimd::all((x >= Batch(least_normal)) & (x < Batch(infinity)))) return logarithm_of_normal(x, Batch(0));
  const auto is_tiny = x < Batch(least_normal);
  const Batch result = logarithm_of_normal(x * xsimd::select(is_tiny, Batch(T{0x1p60}), Batch(1)),
                                           xsimd::select(is_tiny, Batch(-60), Batch(0)));
  const Batch other = xsimd::select(x < Batch(0), Batch(static_cast<T>(__builtin_nan(""))), x);
  return xsimd::select((x > Batch(0)) & (x < Batch(infinity)), result,
                       xsimd::select(x == Batch(0), Batch(-infinity), other));
}

/// The sine of x + Quarters * pi / 2. Subtracting multiples of pi / 2 takes a fused multiply-add, and an x that is not
/// huge.
template <int Quarters, class T>
[[gnu::always_inline]] inline xsimd::batch<T> sine(xsimd::batch<T> x) {
  using Batch = xsimd::batch<T>;
  constexpr bool is_single = sizeof(T) == 4;
  constexpr double odd[] = {-1. / 6,        1. / 120,        -1. / 5040,          1. / 362880,
                            -1. / 39916800, 1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000};
  constexpr double even[] = {1. / 24,        -1. / 720,         1. / 40320,          -1. / 3628800,
                             1. / 479001600, -1. / 87178291200, 1. / 20922789888000, -1. / 6402373705728000};
  constexpr T quarter[] = {is_single ? 0x1.921fb6p0 : 0x1.921fb54442d18p0,
                           is_single ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54,
                           is_single ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110};
  const Batch shifter(is_single ? 0x1.8p23 : 0x1.8p52), size = xsimd::abs(x), sign(-T{0});
  const Batch shifted = multiply_add(size, Batch(static_cast<T>(0.6366197723675814)), shifter), n = shifted - shifter;
  Batch r = size;
  for (const T part : quarter) r = multiply_add(n, Batch(-part), r);
  const Batch square = r * r, near_sine = multiply_add(polynomial<is_single ? 4 : 8, T>(odd, square) * square, r, r);
  const Batch near_cosine =
      multiply_add(multiply_add(polynomial<is_single ? 4 : 8, T>(even, square), square, Batch(-0.5)), square, Batch(1));
  const BitsOf<T> turns = bits_of(shifted) + Quarters;
  Batch result = from_bits<T>((turns & 1) != 0 ? bits_of(near_cosine) : bits_of(near_sine));
  result ^= from_bits<T>(turns << (8 * sizeof(T) - 2)) & sign;
  if constexpr (Quarters == 0) result ^= x & sign;
  const auto is_done = size < Batch(!has_fused_multiply_add ? 0.75 : is_single ? 0x1p20 : 0x1p40);
  if (xsimd::all(is_done)) return result;
  return completed(result, is_done, [angles = lanes_in(x)](std::size_t i) {
    const double angle = angles[i];
    return Quarters == 0 ? __builtin_sin(angle) : __builtin_cos(angle);
  });
}

template <class T>
[[gnu::always_inline]] inline xsimd::batch<T> with_sign_of(xsimd::batch<T> x, xsimd::batch<T> signed_value) {
  return xsimd::abs(x) | (signed_value & xsimd::batch<T>(-T{0}));
}

template <class T>
[[gnu::always_inline]] inline xsimd::batch<T> exponential_minus_one(xsimd::batch<T> x) {
  const auto near_zero = within(T{1}, x, [](auto tame) { return xsimd::expm1(tame); });
  return xsimd::select(xsimd::abs(x) < xsimd::batch<T>(1), with_sign_of(near_zero, x), exponential<T>(x) - T{1});
}

/// atan2, which in xsimd knows neither zeros nor infinities. The angle is found in the first octant, and mirrored.
template <class T>
[[gnu::always_inline]] inline xsimd::batch<T> angle_of(xsimd::batch<T> y, xsimd::batch<T> x) {
  using Batch = xsimd::batch<T>;
  constexpr auto half_turn = static_cast<T>(3.141592653589793);
  const Batch rise = xsimd::abs(y), run = xsimd::abs(x), zero(0), one(1);
  const auto is_steep = rise > run;
  const Batch ratio = xsimd::select(is_steep, run, rise) / xsimd::select(is_steep, rise, run);
  Batch angle = xsimd::atan(xsimd::select(rise == run, xsimd::select(run == zero, zero, one), ratio));
  angle = xsimd::select(is_steep, Batch(half_turn / 2) - angle, angle);
  angle = xsimd::select(with_sign_of(one, x) < zero, Batch(half_turn) - angle, angle);
  return with_sign_of(angle, y);
}

}  // namespace weft::cpu::WEFT_ISA

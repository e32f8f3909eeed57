// pow and remainder in vectors. The C library takes the lanes that are special cases, one at a time.

#include "backends/cpu/interpret/elementary.hpp"
#include "backends/cpu/interpret/loops.hpp"
#include "backends/cpu/simd/xsimd.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using xsimd::batch;

/// Calls block(to, x, y) for each block of lanes.
template <class T, class Block>
void for_each_pair_of_blocks(void* out, const void* a, const void* b, int count, unsigned uniform, const Block& block) {
  for (int i = 0; i < count; i += block_lanes) {
    block(static_cast<T*>(out) + i, static_cast<const T*>(a) + ((uniform & 1) != 0 ? 0 : i),
          static_cast<const T*>(b) + ((uniform & 2) != 0 ? 0 : i));
  }
}

template <class T, class Function>
void for_each_vector(void* out, const void* in, int count, const Function& function) {
  for_each_pair_of_blocks<T>(out, in, in, count, 0, [&](T* to, const T* x, const T*) {
    for (std::size_t i = 0; i < block_lanes; i += batch<T>::size)
      function(batch<T>::load_unaligned(x + i)).store_unaligned(to + i);
  });
}

/// The common exponents, as a few products, a quotient or a root. Returns false for any other.
template <class T>
bool raise_to_simple_power(void* out, const void* in, T exponent, int count) {
  using Batch = batch<T>;
  const auto raise = [&](const auto& function) {
    for_each_vector<T>(out, in, count, function);
    return true;
  };
  // Unlike sqrt, pow gives +0 for -0 and infinity for minus infinity.
  const auto root = [](Batch x) {
    const Batch infinity(static_cast<T>(__builtin_inf()));
    return xsimd::select(x == -infinity, infinity, xsimd::abs(xsimd::sqrt(x)));
  };
  const auto squared = [](Batch x) { return x * x; };
  if (exponent == 1) return raise([](Batch x) { return x; });
  if (exponent == 2) return raise(squared);
  if (exponent == 3) return raise([](Batch x) { return x * x * x; });
  if (exponent == 4) return raise([&](Batch x) { return squared(squared(x)); });
  if (exponent == -1) return raise([](Batch x) { return Batch(1) / x; });
  if (exponent == -2) return raise([](Batch x) { return Batch(1) / x / x; });
  if (exponent == 0.5) return raise(root);
  if (exponent == -0.5) return raise([&](Batch x) { return Batch(1) / root(x); });
  return false;
}

/// e^(y log |x|). The product magnifies the logarithm's error, so both are kept as a number and its rounding error.
template <class T>
[[gnu::always_inline]] inline batch<T> general_power(batch<T> x, batch<T> y) {
  using Batch = batch<T>;
  constexpr bool is_single = sizeof(T) == 4;
  constexpr T least_normal = std::numeric_limits<T>::min(), infinity = std::numeric_limits<T>::infinity();
  const Batch zero(0), size = xsimd::abs(x);
  const SplitNumber<T> split(size);
  const Batch d = split.fraction - T{1}, inverse = Batch(1) / (split.fraction + T{1}), s = d * inverse;
  const Batch s_error = multiply_add(-s, d, multiply_add(s, Batch(-2), d)) * inverse;
  const Batch square = s * s, tail = logarithm_tail<is_single ? 6 : 12>(square) * square * s;
  const Batch twos = split.n * ln2_high<T>, lead = twos + (s + s);
  const Batch rest = (twos - lead + (s + s)) +
                     multiply_add(split.n, Batch(ln2_low<T>), multiply_add(s_error + s_error, square + T{1}, tail));
  const Batch log = lead + rest, log_error = lead - log + rest;
  const Batch z = y * log, z_error = multiply_add(y, log_error, multiply_add(y, log, -z));

  // The C library takes the special cases; large exponents, which would show the tail's rounding; and whole powers of
  // whole numbers, which must be exact.
  const Batch shifter(is_single ? 0x1.8p23 : 0x1.8p52), shifted = y + shifter;
  const auto is_whole = shifted - shifter == y;
  const auto is_plain = (size >= Batch(least_normal)) & (size < Batch(infinity)) &
                        (xsimd::abs(z) < Batch(is_single ? 87 : 708)) & (xsimd::abs(y) <= Batch(64)) &
                        (~is_whole | (size + shifter - shifter != size));
  const Batch magnitude =
      SplitExponential<T, Batch>(xsimd::select(is_plain, z, zero), xsimd::select(is_plain, z_error, zero)).value();
  if (has_fused_multiply_add && xsimd::all(is_plain & (x > zero))) return magnitude;

  const Batch sign = from_bits<T>(bits_of(shifted) << (8 * sizeof(T) - 1)) & x;
  const auto vanishes = from_bits<T>(bits_of(x) == 0 ? bits_of(y) : bits_of(zero)) > zero;  // A positive power of +0.
  const auto is_done = vanishes | (is_plain & ((x > zero) | is_whole));
  return completed(
      xsimd::select(vanishes, zero, magnitude | sign), has_fused_multiply_add ? is_done : vanishes,
      [bases = lanes_in(x), exponents = lanes_in(y)](std::size_t i) { return __builtin_pow(bases[i], exponents[i]); });
}

template <class T>
[[gnu::flatten]] void raise(void* out, const void* a, const void* b, const void*, int count, unsigned uniform) {
  const bool has_one_exponent = (uniform & 2) != 0, has_bases = (uniform & 1) == 0 || count <= block_lanes;
  if (has_one_exponent && has_bases && raise_to_simple_power(out, a, *static_cast<const T*>(b), count)) return;
  for_each_pair_of_blocks<T>(out, a, b, count, uniform, [](T* to, const T* x, const T* y) {
    for (std::size_t i = 0; i < block_lanes; i += batch<T>::size)
      general_power(batch<T>::load_unaligned(x + i), batch<T>::load_unaligned(y + i)).store_unaligned(to + i);
  });
}

template <class T>
T with_divisors_sign(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

/// A fused multiply-add gives |x| - q |y| exactly, if q is the quotient or one above it. Returns false if a quotient is
/// too large for that, or there is no such instruction.
template <class T>
bool reduce_by_quotients([[maybe_unused]] T* to, [[maybe_unused]] const T* x, [[maybe_unused]] const T* y) {
#if defined(__FMA__)
  using Batch = batch<T>;
  const Batch zero(0), sign(-T{0}), largest_quotient(1 / std::numeric_limits<T>::epsilon());
  for (std::size_t i = 0; i < block_lanes; i += Batch::size) {
    const Batch number = Batch::load_unaligned(x + i), divisor = Batch::load_unaligned(y + i);
    const Batch step = xsimd::abs(divisor), quotient = xsimd::floor(xsimd::abs(number) / step);
    if (!xsimd::all((quotient < largest_quotient) & (step < Batch(static_cast<T>(__builtin_inf()))))) return false;
    const Batch near = multiply_add(-quotient, step, xsimd::abs(number));
    const Batch rest = xsimd::select(near < zero, near + step, near) | (number & sign);
    const auto is_opposite = ((rest < zero) & (divisor > zero)) | ((rest > zero) & (divisor < zero));
    xsimd::select(is_opposite, rest + divisor, rest).store_unaligned(to + i);
  }
  return true;
#else
  return false;
#endif
}

/// Integers are divided one at a time, and slowly. Doubles divide in vectors, and exactly enough for those of 32 bits.
template <class T>
bool reduce_in_doubles(T* __restrict to, const T* x, const T* y) {
  T is_hard = 0;
  for (int i = 0; i < block_lanes; ++i)
    is_hard |=
        (x[i] ^ static_cast<std::int32_t>(x[i])) | (y[i] ^ static_cast<std::int32_t>(y[i])) | (y[i] <= 0 ? 1 : 0);
  if (is_hard != 0) return false;
  for (int i = 0; i < block_lanes; ++i) {
    const auto number = static_cast<std::int32_t>(x[i]), divisor = static_cast<std::int32_t>(y[i]);
    const std::int32_t rest = number - static_cast<std::int32_t>(static_cast<double>(number) / divisor) * divisor;
    to[i] = static_cast<T>(rest + (rest < 0 ? divisor : 0));
  }
  return true;
}

template <class T>
void take_remainders(void* out, const void* a, const void* b, const void*, int count, unsigned uniform) {
  for_each_pair_of_blocks<T>(out, a, b, count, uniform, [](T* to, const T* x, const T* y) {
    if constexpr (std::is_floating_point_v<T>) {
      if (reduce_by_quotients(to, x, y)) return;
      for (int i = 0; i < block_lanes; ++i)
        to[i] = with_divisors_sign(static_cast<T>(__builtin_fmod(x[i], y[i])), y[i]);
    } else if (!reduce_in_doubles(to, x, y)) {
      for (int i = 0; i < block_lanes; ++i)
        to[i] = y[i] == 0 || y[i] == -1 ? 0 : with_divisors_sign<T>(x[i] % y[i], y[i]);
    }
  });
}

}  // namespace

const PowerLoops power_loops = {raise<float>,
                                raise<double>,
                                take_remainders<float>,
                                take_remainders<double>,
                                take_remainders<std::int32_t>,
                                take_remainders<std::int64_t>};

}  // namespace weft::cpu::WEFT_ISA

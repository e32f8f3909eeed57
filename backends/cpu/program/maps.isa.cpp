// One loop for each opcode and lane type. Floating arithmetic is written in xsimd; what mixes lane widths is plain
// code over one block, which the compiler vectorises.
#include <xsimd/xsimd.hpp>

#include "backends/cpu/program/elementary.hpp"
#include "backends/cpu/program/loops.hpp"
#include "backends/cpu/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using detail::Opcode;
using Flag = std::int32_t;

template <class Out, class A, class B, class Block>
[[gnu::always_inline]] inline void for_each_block(void* out, const void* a, const void* b, const void* c, int count,
                                                  unsigned uniform, Block block) {
  const auto step = [&](int operand) { return (uniform >> operand & 1) != 0 ? 0 : block_lanes; };
  auto* to = static_cast<Out*>(out);
  const auto* x = static_cast<const A*>(a);
  const auto* y = static_cast<const B*>(b);
  const auto* z = static_cast<const B*>(c);
  for (const Out* end = to + count; to < end; to += block_lanes, x += step(0), y += step(1), z += step(2))
    block(to, x, y, z);
}

template <class Function, class A, class B>
[[gnu::always_inline]] inline auto call(Function function, const A& a, const B& b, const B& c) {
  if constexpr (std::is_invocable_v<Function, A>) {
    return function(a);
  } else if constexpr (std::is_invocable_v<Function, A, B>) {
    return function(a, b);
  } else {
    return function(a, b, c);
  }
}

template <class T, class Function>
MapLoop vectors(Function) {
  return [](void* out, const void* a, const void* b, const void* c, int count, unsigned uniform) {
    for_each_block<T, T, T>(out, a, b, c, count, uniform, [](T* to, const T* x, const T* y, const T*) {
      using Batch = xsimd::batch<T>;
      for (std::size_t i = 0; i < block_lanes; i += Batch::size) {
        const Batch second = Batch::load_unaligned(y + i);
        call(Function{}, Batch::load_unaligned(x + i), second, second).store_aligned(to + i);
      }
    });
  };
}

template <class Out, class A, class B, class Function>
[[gnu::always_inline]] inline void one_block(Out* __restrict to, const A* __restrict x, const B* __restrict y,
                                             const B* __restrict z) {
#pragma GCC unroll 1
  for (int i = 0; i < block_lanes; ++i) to[i] = static_cast<Out>(call(Function{}, x[i], y[i], z[i]));
}

/// The first operand has lanes of type A, and any others of type B.
template <class Out, class A, class B = A, class Function>
MapLoop lanes(Function) {
  return [](void* out, const void* a, const void* b, const void* c, int count, unsigned uniform) {
    for_each_block<Out, A, B>(out, a, b, c, count, uniform, [](Out* to, const A* x, const B* y, const B* z) {
      one_block<Out, A, B, Function>(to, x, y, z);
    });
  };
}

// NaN wins in both: the first comparison passes b's on, and the second a's.
template <class T>
T smaller(T a, T b) {
  const T least = a < b ? a : b;
  return a != a ? a : least;  // NOLINT(misc-redundant-expression)
}
template <class T>
T larger(T a, T b) {
  const T most = a > b ? a : b;
  return a != a ? a : most;  // NOLINT(misc-redundant-expression)
}

template <class T>
T with_divisors_sign(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

// detail::convert without its branches, which would keep the loop scalar.
template <class To, class From>
To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  constexpr auto lowest = static_cast<From>(Limits::min());
  constexpr To highest = Limits::max();
  const bool is_too_large = value >= static_cast<From>(highest);
  const From number = value == value ? value : From{0};  // NOLINT(misc-redundant-expression)
  const From bounded = number > lowest ? number : lowest;
  const auto whole = static_cast<LaneOf<To>>(is_too_large ? From{0} : bounded);
  return static_cast<To>(is_too_large ? highest : whole);
}

template <class To, class From>
MapLoop find_cast() {
  return lanes<LaneOf<To>, From>([](From x) {
    if constexpr (std::is_same_v<To, bool>) {
      return x != 0 ? 1 : 0;
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      return saturated<To>(x);
    } else {
      return static_cast<To>(x);
    }
  });
}

template <class T>
MapLoop find_for_reals(Opcode opcode) {
  using Batch = xsimd::batch<T>;
  switch (opcode) {
    case Opcode::negate: return vectors<T>([](Batch x) { return -x; });
    case Opcode::abs: return vectors<T>([](Batch x) { return xsimd::abs(x); });
    case Opcode::floor: return vectors<T>([](Batch x) { return round_down(x); });
    case Opcode::ceil: return vectors<T>([](Batch x) { return -round_down(-x); });
    case Opcode::round: return vectors<T>([](Batch x) { return xsimd::nearbyint(x); });
    case Opcode::sqrt: return vectors<T>([](Batch x) { return xsimd::sqrt(x); });
    case Opcode::exp: return vectors<T>([](Batch x) { return exponential(x); });
    case Opcode::log: return vectors<T>([](Batch x) { return logarithm(x); });
    case Opcode::log1p: return vectors<T>([](Batch x) { return xsimd::log1p(x); });
    case Opcode::sin: return vectors<T>([](Batch x) { return xsimd::sin(x); });
    case Opcode::cos: return vectors<T>([](Batch x) { return xsimd::cos(x); });
    case Opcode::tanh: return vectors<T>([](Batch x) { return hyperbolic_tangent(x); });
    case Opcode::sigmoid: return vectors<T>([](Batch x) { return logistic(x); });
    case Opcode::erf: return vectors<T>([](Batch x) { return error_function(x); });
    case Opcode::add: return vectors<T>([](Batch x, Batch y) { return x + y; });
    case Opcode::subtract: return vectors<T>([](Batch x, Batch y) { return x - y; });
    case Opcode::multiply: return vectors<T>([](Batch x, Batch y) { return x * y; });
    case Opcode::divide: return vectors<T>([](Batch x, Batch y) { return x / y; });
    // The C library's, for their special cases and their accuracy at large arguments.
    case Opcode::pow: return lanes<T, T>([](double x, double y) { return __builtin_pow(x, y); });
    default: return lanes<T, T>([](T x, T y) { return with_divisors_sign(static_cast<T>(__builtin_fmod(x, y)), y); });
  }
}

template <class T>
MapLoop find_for_integers(Opcode opcode) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (opcode) {
    case Opcode::logical_not: return lanes<T, T>([](T x) { return x ^ 1; });
    case Opcode::logical_and: return lanes<T, T>([](T x, T y) { return x & y; });
    case Opcode::logical_or: return lanes<T, T>([](T x, T y) { return x | y; });
    case Opcode::negate: return lanes<T, T>([](Wrapping x) { return -x; });
    case Opcode::abs:
      return lanes<T, T>([](T x) { return x < 0 ? -static_cast<Wrapping>(x) : static_cast<Wrapping>(x); });
    case Opcode::add: return lanes<T, T>([](Wrapping x, Wrapping y) { return x + y; });
    case Opcode::subtract: return lanes<T, T>([](Wrapping x, Wrapping y) { return x - y; });
    case Opcode::multiply: return lanes<T, T>([](Wrapping x, Wrapping y) { return x * y; });
    default: return lanes<T, T>([](T x, T y) { return y == 0 || y == -1 ? 0 : with_divisors_sign<T>(x % y, y); });
  }
}

template <class T>
MapLoop find_for(Opcode opcode, DType result) {
  switch (opcode) {
    case Opcode::cast: return detail::visit_dtype(result, []<class To>(To) { return find_cast<To, T>(); });
    case Opcode::less: return lanes<Flag, T>([](T x, T y) { return x < y ? 1 : 0; });
    case Opcode::less_equal: return lanes<Flag, T>([](T x, T y) { return x <= y ? 1 : 0; });
    case Opcode::equal: return lanes<Flag, T>([](T x, T y) { return x == y ? 1 : 0; });
    case Opcode::not_equal: return lanes<Flag, T>([](T x, T y) { return x != y ? 1 : 0; });
    case Opcode::minimum: return lanes<T, T>([](T x, T y) { return smaller(x, y); });
    case Opcode::maximum: return lanes<T, T>([](T x, T y) { return larger(x, y); });
    case Opcode::clamp: return lanes<T, T>([](T x, T low, T high) { return smaller(larger(x, low), high); });
    case Opcode::select: return lanes<T, Flag, T>([](Flag condition, T x, T y) { return condition != 0 ? x : y; });
    default:
      if constexpr (std::is_integral_v<T>) {
        return find_for_integers<T>(opcode);
      } else {
        return find_for_reals<T>(opcode);
      }
  }
}

MapLoop find(Opcode opcode, DType operand, DType result) {
  return detail::visit_dtype(operand, [&]<class T>(T) { return find_for<LaneOf<T>>(opcode, result); });
}

}  // namespace

const MapLoops map_loops = {find};

}  // namespace weft::cpu::WEFT_ISA

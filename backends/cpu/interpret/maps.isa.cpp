// One loop for each opcode and lane type. Floating arithmetic is written in xsimd; what mixes lane widths is plain
// code over one block, which the compiler vectorises.

#include "backends/cpu/interpret/elementary.hpp"
#include "backends/cpu/interpret/loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using detail::Opcode;
/// The lane of a boolean that is made from lanes of T, or chooses among them.
template <class T>
using FlagOf = std::conditional_t<sizeof(T) == 1, T, std::int32_t>;

template <class Out, class A, class B, bool Prefetches = false, class Block>
[[gnu::always_inline]] inline void for_each_block(void* out, const void* a, const void* b, const void* c, int count,
                                                  unsigned uniform, Block block) {
  const auto step = [&](int operand) { return (uniform >> operand & 1) != 0 ? 0 : block_lanes; };
  auto* to = static_cast<Out*>(out);
  const auto* x = static_cast<const A*>(a);
  const auto* y = static_cast<const B*>(b);
  const auto* z = static_cast<const B*>(c);
  for (const Out* end = to + count; to < end; to += block_lanes, x += step(0), y += step(1), z += step(2)) {
    if constexpr (Prefetches) {
      for (std::size_t i = 0; i < block_lanes; i += 64 / sizeof(A)) {
        prefetch_ahead(x + i);
        prefetch_ahead(to + i);
      }
    }
    block(to, x, y, z);
  }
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
  return [](void* out, const void* a, const void* b, const void* c, int count, unsigned uniform)
             __attribute__((flatten)) {
               for_each_block<T, T, T, true>(out, a, b, c, count, uniform, [](T* to, const T* x, const T* y, const T*) {
                 using Batch = xsimd::batch<T>;
                 for (std::size_t i = 0; i < block_lanes; i += Batch::size) {
                   const Batch second = Batch::load_unaligned(y + i);
                   call(Function{}, Batch::load_unaligned(x + i), second, second).store_unaligned(to + i);
                 }
               });
             };
}

template <class Out, class A, class B, class Function, int Count = block_lanes>
[[gnu::always_inline]] inline void one_block(Out* __restrict to, const A* __restrict x, const B* __restrict y,
                                             const B* __restrict z) {
  // GCC vectorises a loop, and unrolls it afterwards if that leaves four turns at most.
#pragma GCC unroll 4
  for (int i = 0; i < Count; ++i) to[i] = static_cast<Out>(call(Function{}, x[i], y[i], z[i]));
}

/// A block of bytes is a quarter of the widest vector, so these go four blocks at a time.
template <class T, class Function>
void map_bytes(void* out, const void* a, const void* b, const void* c, int count, unsigned uniform) {
  constexpr int stretch = 4 * block_lanes;
  T repeated[3][stretch];
  const T* from[3] = {static_cast<const T*>(a), static_cast<const T*>(b), static_cast<const T*>(c)};
  int masks[3] = {-1, -1, -1};
  for (int operand = 0; operand < 3; ++operand) {
    if ((uniform >> operand & 1) == 0) continue;
    __builtin_memset(repeated[operand], *from[operand], stretch);
    from[operand] = repeated[operand];
    masks[operand] = 0;
  }
  const auto run = [&]<int Count>(int i) {
    one_block<T, T, T, Function, Count>(static_cast<T*>(out) + i, from[0] + (i & masks[0]), from[1] + (i & masks[1]),
                                        from[2] + (i & masks[2]));
  };
  int i = 0;
  for (; i + stretch <= count; i += stretch) run.template operator()<stretch>(i);
  for (; i < count; i += block_lanes) run.template operator()<block_lanes>(i);
}

/// The first operand has lanes of type A, and any others of type B.
template <class Out, class A, class B = A, class Function>
MapLoop lanes(Function) {
  if constexpr (sizeof(A) == 1) {
    return map_bytes<A, Function>;
  } else {
    return [](void* out, const void* a, const void* b, const void* c, int count, unsigned uniform) {
      for_each_block<Out, A, B>(out, a, b, c, count, uniform, [](Out* to, const A* x, const B* y, const B* z) {
        one_block<Out, A, B, Function>(to, x, y, z);
      });
    };
  }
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

// xsimd's minus subtracts from 0, which leaves +0 as it is.
template <class Batch>
Batch with_other_sign(Batch x) {
  return x ^ Batch(-0.0F);
}

// Without SSE4.1, round_down goes by way of integers, which have no -0.
template <class Batch>
Batch signed_floor(Batch x) {
  return round_down(x) | (x & Batch(-0.0F));
}

template <class Batch>
Batch unless_zero(Batch factor, Batch result) {
  return xsimd::select(factor == Batch(0), Batch(0), result);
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
To converted(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return saturated<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

/// Between floats and i64. Before AVX-512 only i32 converts in vectors, and most blocks fit in that.
template <class To, class From>
void convert_by_way_of_i32(void* out, const void* a, const void* b, const void* c, int count, unsigned uniform) {
  for_each_block<To, From, From>(out, a, b, c, count, uniform, [](To* __restrict to, const From* x, auto, auto) {
    constexpr auto limit = static_cast<From>(1 << 30);
    std::conditional_t<sizeof(From) == 4, std::int32_t, std::int64_t> fitting = 0;
#pragma GCC unroll 4
    for (int i = 0; i < block_lanes; ++i) fitting += (x[i] < limit) & (x[i] > -limit);
    if (fitting == block_lanes) {
#pragma GCC unroll 4
      for (int i = 0; i < block_lanes; ++i) to[i] = static_cast<To>(static_cast<std::int32_t>(x[i]));
    } else {
      for (int i = 0; i < block_lanes; ++i) to[i] = converted<To>(x[i]);
    }
  });
}

template <class To, class From>
MapLoop find_cast() {
  constexpr bool has_i64 = std::is_same_v<To, std::int64_t> || std::is_same_v<From, std::int64_t>;
  if constexpr (has_i64 && (std::is_floating_point_v<To> || std::is_floating_point_v<From>)) {
    return convert_by_way_of_i32<To, From>;
  } else if constexpr (sizeof(From) == 1 && sizeof(To) > 1) {
    return nullptr;
  } else {
    using Out = std::conditional_t<sizeof(From) == 1, From, LaneOf<To>>;
    return lanes<Out, From>([](From x) { return converted<To>(x); });
  }
}

// Each of these gives null for lanes of the other kind, which `takes` keeps away from the opcode.
template <class T, class Function>
MapLoop real_vectors(Function function) {
  if constexpr (std::is_floating_point_v<T>) return vectors<T>(function);
  return nullptr;
}
template <class T, class Function>
MapLoop integer_lanes(Function function) {
  if constexpr (std::is_integral_v<T>) return lanes<T, T>(function);
  return nullptr;
}
/// Integers run in unsigned lanes, so that overflow wraps.
template <class T, class Function>
MapLoop arithmetic(Function function) {
  if constexpr (std::is_integral_v<T>) {
    return lanes<std::make_unsigned_t<T>, std::make_unsigned_t<T>>(function);
  } else {
    return vectors<T>(function);
  }
}

template <class T>
T integer_magnitude(T x) {
  const auto bits = static_cast<std::make_unsigned_t<T>>(x);
  return static_cast<T>(x < 0 ? -bits : bits);
}

template <class T>
MapLoop powers() {
  if constexpr (std::is_integral_v<T>) return nullptr;
  return sizeof(T) == 4 ? power_loops.pow_f32 : power_loops.pow_f64;
}

template <class T>
MapLoop remainders() {
  if constexpr (sizeof(T) == 1) return lanes<T, T>([](T x, T y) { return y == 0 ? 0 : x % y; });
  if constexpr (std::is_integral_v<T>) return sizeof(T) == 4 ? power_loops.remainder_i32 : power_loops.remainder_i64;
  return sizeof(T) == 4 ? power_loops.remainder_f32 : power_loops.remainder_f64;
}

template <class T>
MapLoop find_for(Opcode opcode, DType result) {
  using Flag = FlagOf<T>;
  switch (opcode) {
    case Opcode::cast: return detail::visit_dtype(result, []<class To>(To) { return find_cast<To, T>(); });
    case Opcode::logical_not: return integer_lanes<T>([](auto x) { return x ^ 1; });
    case Opcode::negate:
      return std::is_integral_v<T> ? arithmetic<T>([](auto x) { return -x; })
                                   : real_vectors<T>([](auto x) { return with_other_sign(x); });
    case Opcode::abs:
      return std::is_integral_v<T> ? integer_lanes<T>([](auto x) { return integer_magnitude(x); })
                                   : real_vectors<T>([](auto x) { return xsimd::abs(x); });
    case Opcode::floor: return real_vectors<T>([](auto x) { return signed_floor(x); });
    case Opcode::ceil: return real_vectors<T>([](auto x) { return with_other_sign(signed_floor(with_other_sign(x))); });
    case Opcode::round: return real_vectors<T>([](auto x) { return xsimd::nearbyint(x); });
    case Opcode::sqrt: return real_vectors<T>([](auto x) { return xsimd::sqrt(x); });
    case Opcode::exp: return real_vectors<T>([](auto x) { return exponential<typename decltype(x)::value_type>(x); });
    case Opcode::log: return real_vectors<T>([](auto x) { return logarithm(x); });
    case Opcode::log1p: return real_vectors<T>([](auto x) { return with_sign_of(xsimd::log1p(x), x); });
    case Opcode::sin: return real_vectors<T>([](auto x) { return sine<0>(x); });
    case Opcode::cos: return real_vectors<T>([](auto x) { return sine<1>(x); });
    case Opcode::tanh:
      return real_vectors<T>([](auto x) { return hyperbolic_tangent<typename decltype(x)::value_type>(x); });
    case Opcode::sigmoid: return real_vectors<T>([](auto x) { return logistic<typename decltype(x)::value_type>(x); });
    case Opcode::expm1: return real_vectors<T>([](auto x) { return exponential_minus_one(x); });
    case Opcode::atan2: return real_vectors<T>([](auto y, auto x) { return angle_of(y, x); });
    case Opcode::erf:
      return real_vectors<T>([](auto x) { return error_function<typename decltype(x)::value_type>(x); });
    case Opcode::erfc:
      return real_vectors<T>([](auto x) { return complementary_error_function<typename decltype(x)::value_type>(x); });
    case Opcode::add: return arithmetic<T>([](auto x, auto y) { return x + y; });
    case Opcode::subtract: return arithmetic<T>([](auto x, auto y) { return x - y; });
    case Opcode::multiply: return arithmetic<T>([](auto x, auto y) { return x * y; });
    case Opcode::divide: return real_vectors<T>([](auto x, auto y) { return x / y; });
    case Opcode::chain_multiply: return real_vectors<T>([](auto x, auto y) { return unless_zero(x, x * y); });
    case Opcode::chain_divide: return real_vectors<T>([](auto x, auto y) { return unless_zero(x, x / y); });
    case Opcode::absorbing_multiply:
      return real_vectors<T>([](auto x, auto y) { return unless_zero(x, unless_zero(y, x * y)); });
    case Opcode::pow: return powers<T>();
    case Opcode::remainder: return remainders<T>();
    case Opcode::minimum: return lanes<T, T>([](T x, T y) { return smaller(x, y); });
    case Opcode::maximum: return lanes<T, T>([](T x, T y) { return larger(x, y); });
    case Opcode::less: return lanes<Flag, T>([](T x, T y) { return x < y ? 1 : 0; });
    case Opcode::less_equal: return lanes<Flag, T>([](T x, T y) { return x <= y ? 1 : 0; });
    case Opcode::equal: return lanes<Flag, T>([](T x, T y) { return x == y ? 1 : 0; });
    case Opcode::not_equal: return lanes<Flag, T>([](T x, T y) { return x != y ? 1 : 0; });
    case Opcode::logical_and: return integer_lanes<T>([](auto x, auto y) { return x & y; });
    case Opcode::logical_or: return integer_lanes<T>([](auto x, auto y) { return x | y; });
    case Opcode::select: return lanes<T, Flag, T>([](Flag condition, T x, T y) { return condition != 0 ? x : y; });
    case Opcode::clamp: return lanes<T, T>([](T x, T low, T high) { return smaller(larger(x, low), high); });
  }
  return nullptr;
}

MapLoop find(Opcode opcode, DType operand, DType result) {
  return detail::visit_dtype(operand, [&]<class T>(T) { return find_for<LaneOf<T>>(opcode, result); });
}

}  // namespace

const MapLoops map_loops = {find, find_for<std::uint8_t>};

}  // namespace weft::cpu::WEFT_ISA

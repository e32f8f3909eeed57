// The running totals of reductions, for the *.isa.cpp files.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/graph/opcode.hpp"

namespace weft::cpu::WEFT_ISA {

using detail::Reduction;

template <class T>
using TotalOf = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;

/// Integers wrap.
template <class T>
T plus(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  } else {
    return a + b;
  }
}

template <Reduction reduction, class Total>
struct Totals {
  static Total combine(Total a, Total b) {
    if constexpr (reduction == Reduction::sum) return plus(a, b);
    const Total extreme = (reduction == Reduction::min ? a < b : a > b) ? a : b;
    return a != a ? a : extreme;  // NOLINT(misc-redundant-expression): NaN wins.
  }

  static void start(void* totals, int count) {
    using Limits = std::numeric_limits<Total>;
    constexpr Total highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr Total lowest = Limits::has_infinity ? -highest : Limits::lowest();
    constexpr Total neutral = reduction == Reduction::sum ? 0 : (reduction == Reduction::min ? highest : lowest);
    for (int i = 0; i < count; ++i) static_cast<Total*>(totals)[i] = neutral;
  }
};

/// Calls action.operator()<reduction>().
template <class Action>
auto with_reduction(Reduction reduction, const Action& action) {
  switch (reduction) {
    case Reduction::min: return action.template operator()<Reduction::min>();
    case Reduction::max: return action.template operator()<Reduction::max>();
    case Reduction::mean:  // Its totals are sums, and so is the total of its parts.
    case Reduction::sum: break;
  }
  return action.template operator()<Reduction::sum>();
}

}  // namespace weft::cpu::WEFT_ISA

// Typed access to a tile, for the per-ISA files.
#pragma once

#include <type_traits>

#include "backends/cpu/native/sampling/loops.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

using namespace sample;

template <class Real, class MaybeConstColumns>
auto* columns_of(MaybeConstColumns& columns) {
  if constexpr (std::is_same_v<Real, float>) {
    return columns.f32;
  } else {
    return columns.f64;
  }
}

template <class T>
T smaller(T a, T b) {
  return b < a ? b : a;
}

/// Calls action.operator()<rank>().
template <class Action>
auto with_rank(int rank, const Action& action) {
  if (rank == 1) return action.template operator()<1>();
  return rank == 2 ? action.template operator()<2>() : action.template operator()<3>();
}

}  // namespace weft::cpu::WEFT_ISA::sampling

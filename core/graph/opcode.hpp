// The elementwise operations and the reductions, and the one table of what is known of each.
#pragma once

#include <cstdint>

#include "core/graph/dtype.hpp"

namespace weft::detail {

enum class Opcode : std::uint8_t {
  cast,
  logical_not,
  negate,
  abs,
  floor,
  ceil,
  round,  ///< Ties to even.
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  sigmoid,
  erf,
  erfc,
  add,
  subtract,
  multiply,
  divide,
  // The chain rule's own products. What a zero has masked out stays out, even if it is infinite or NaN.
  chain_multiply,      ///< (cotangent, slope): 0 if the cotangent is 0.
  chain_divide,        ///< (cotangent, divisor): 0 if the cotangent is 0.
  absorbing_multiply,  ///< 0 if either is 0.
  pow,
  atan2,      ///< (y, x).
  remainder,  ///< Has the divisor's sign, and is 0 for an integer divisor of 0.
  minimum,    ///< NaN wins, as in maximum.
  maximum,
  less,
  less_equal,
  equal,
  not_equal,
  logical_and,
  logical_or,
  select,  ///< (condition, if_true, if_false).
  clamp,   ///< (x, low, high): minimum(maximum(x, low), high).
};

/// The one dtype that all operands have.
enum class Takes : std::uint8_t {
  booleans,
  numbers,  ///< Any but boolean.
  reals,
  any,
  condition_and_any,  ///< The first operand is boolean instead.
};
/// The result's dtype.
enum class Gives : std::uint8_t {
  same,      ///< That of the operands.
  wrapping,  ///< That too, and an integer that overflows wraps.
  boolean,
  chosen,  ///< Any: the node's type says which.
};
enum class Cost : std::uint8_t {
  cheap,   ///< An instruction or a few.
  costly,  ///< Tens of them, so not to be computed twice.
};

struct OpcodeInfo {
  const char* name;  ///< Null for a value that is no enumerator.
  int arity;
  Takes takes;
  Gives gives;
  Cost cost;
};

constexpr OpcodeInfo info_of(Opcode opcode) {
  using enum Cost;
  // clang-format off
  switch (opcode) {
    case Opcode::cast:        return {"cast",       1, Takes::any,               Gives::chosen,   cheap};
    case Opcode::logical_not: return {"not",        1, Takes::booleans,          Gives::same,     cheap};
    case Opcode::negate:      return {"negate",     1, Takes::numbers,           Gives::wrapping, cheap};
    case Opcode::abs:         return {"abs",        1, Takes::numbers,           Gives::wrapping, cheap};
    case Opcode::floor:       return {"floor",      1, Takes::reals,             Gives::same,     cheap};
    case Opcode::ceil:        return {"ceil",       1, Takes::reals,             Gives::same,     cheap};
    case Opcode::round:       return {"round",      1, Takes::reals,             Gives::same,     cheap};
    case Opcode::sqrt:        return {"sqrt",       1, Takes::reals,             Gives::same,     cheap};
    case Opcode::exp:         return {"exp",        1, Takes::reals,             Gives::same,     costly};
    case Opcode::expm1:       return {"expm1",      1, Takes::reals,             Gives::same,     costly};
    case Opcode::log:         return {"log",        1, Takes::reals,             Gives::same,     costly};
    case Opcode::log1p:       return {"log1p",      1, Takes::reals,             Gives::same,     costly};
    case Opcode::sin:         return {"sin",        1, Takes::reals,             Gives::same,     costly};
    case Opcode::cos:         return {"cos",        1, Takes::reals,             Gives::same,     costly};
    case Opcode::tanh:        return {"tanh",       1, Takes::reals,             Gives::same,     costly};
    case Opcode::sigmoid:     return {"sigmoid",    1, Takes::reals,             Gives::same,     costly};
    case Opcode::erf:         return {"erf",        1, Takes::reals,             Gives::same,     costly};
    case Opcode::erfc:        return {"erfc",       1, Takes::reals,             Gives::same,     costly};
    case Opcode::add:         return {"add",        2, Takes::numbers,           Gives::wrapping, cheap};
    case Opcode::subtract:    return {"subtract",   2, Takes::numbers,           Gives::wrapping, cheap};
    case Opcode::multiply:    return {"multiply",   2, Takes::numbers,           Gives::wrapping, cheap};
    case Opcode::divide:      return {"divide",     2, Takes::reals,             Gives::same,     cheap};
    case Opcode::chain_multiply:     return {"chain_multiply",     2, Takes::reals, Gives::same,  cheap};
    case Opcode::chain_divide:       return {"chain_divide",       2, Takes::reals, Gives::same,  cheap};
    case Opcode::absorbing_multiply: return {"absorbing_multiply", 2, Takes::reals, Gives::same,  cheap};
    case Opcode::pow:         return {"pow",        2, Takes::reals,             Gives::same,     costly};
    case Opcode::atan2:       return {"atan2",      2, Takes::reals,             Gives::same,     costly};
    case Opcode::remainder:   return {"remainder",  2, Takes::numbers,           Gives::same,     costly};
    case Opcode::minimum:     return {"minimum",    2, Takes::any,               Gives::same,     cheap};
    case Opcode::maximum:     return {"maximum",    2, Takes::any,               Gives::same,     cheap};
    case Opcode::less:        return {"less",       2, Takes::any,               Gives::boolean,  cheap};
    case Opcode::less_equal:  return {"less_equal", 2, Takes::any,               Gives::boolean,  cheap};
    case Opcode::equal:       return {"equal",      2, Takes::any,               Gives::boolean,  cheap};
    case Opcode::not_equal:   return {"not_equal",  2, Takes::any,               Gives::boolean,  cheap};
    case Opcode::logical_and: return {"and",        2, Takes::booleans,          Gives::same,     cheap};
    case Opcode::logical_or:  return {"or",         2, Takes::booleans,          Gives::same,     cheap};
    case Opcode::select:      return {"select",     3, Takes::condition_and_any, Gives::same,     cheap};
    case Opcode::clamp:       return {"clamp",      3, Takes::numbers,           Gives::same,     cheap};
  }
  // clang-format on
  return {};
}

constexpr const char* name_of(Opcode opcode) { return info_of(opcode).name; }
constexpr int arity(Opcode opcode) { return info_of(opcode).arity; }
constexpr bool is_costly(Opcode opcode) { return info_of(opcode).cost == Cost::costly; }

/// Whether the opcode's last operand, and so all but a condition, may have this dtype.
constexpr bool takes(Opcode opcode, DType dtype) {
  switch (info_of(opcode).takes) {
    case Takes::booleans: return dtype == DType::boolean;
    case Takes::numbers: return dtype != DType::boolean;
    case Takes::reals: return is_floating(dtype);
    case Takes::any:
    case Takes::condition_and_any: break;
  }
  return true;
}

enum class Reduction : std::uint8_t {
  sum,
  mean,  ///< Of floats, and of at least one. Finite even where their sum is not.
  min,
  max,
};

struct ReductionInfo {
  const char* name;
  Opcode folds_with;
};

constexpr ReductionInfo info_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return {"sum", Opcode::add};
    case Reduction::mean: return {"mean", Opcode::add};
    case Reduction::min: return {"min", Opcode::minimum};
    case Reduction::max: return {"max", Opcode::maximum};
  }
  return {};
}

}  // namespace weft::detail

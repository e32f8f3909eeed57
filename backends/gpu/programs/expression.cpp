#include "backends/gpu/programs/expression.hpp"

#include "backends/gpu/builder.hpp"

namespace weft::gpu {
namespace {

using detail::is_floating;
using detail::Opcode;
using detail::Reduction;

// In patterns, $0 to $2 are the operands, $T is the result's type and $U its unsigned twin, in which overflow wraps.

std::string_view cast_pattern(DType from, DType to) {
  // From a float to an integer it saturates, and NaN fails every comparison. The bounds are exact powers of two.
  const auto saturating = [&](std::string_view text) { return is_floating(from) ? text : "($T)$0"; };
  switch (to) {
    case DType::boolean: return "$0 != 0";
    case DType::u8: return saturating("$0 >= 255 ? 255 : $0 > 0 ? (i32)$0 : 0");
    case DType::i32:
      return saturating(
          "$0 >= 2147483648.0f ? 2147483647 : $0 > -2147483648.0f ? (i32)$0 : $0 < 0 ? -2147483647 - 1 : 0");
    case DType::i64:
      return saturating(
          "$0 >= 9223372036854775808.0f ? 9223372036854775807L : $0 > -9223372036854775808.0f ? (i64)$0 : "
          "$0 < 0 ? -9223372036854775807L - 1 : 0");
    case DType::f32:
    case DType::f64: break;
  }
  return "($T)$0";
}

std::string_view pattern(Opcode opcode, DType from, DType to) {
  const bool real = is_floating(from);
  switch (opcode) {
    case Opcode::cast: return cast_pattern(from, to);
    case Opcode::logical_not: return "!$0";
    case Opcode::negate: return real ? "-$0" : "($T)(0 - ($U)$0)";
    case Opcode::abs: return real ? "fabs($0)" : "$0 < 0 ? ($T)(0 - ($U)$0) : $0";
    case Opcode::floor: return "floor($0)";
    case Opcode::ceil: return "ceil($0)";
    case Opcode::round: return "rint($0)";
    case Opcode::sqrt: return "sqrt($0)";
    case Opcode::exp: return "exp($0)";
    case Opcode::log: return "log($0)";
    case Opcode::log1p: return "log1p($0)";
    case Opcode::sin: return "sin($0)";
    case Opcode::cos: return "cos($0)";
    case Opcode::tanh: return "tanh($0)";
    case Opcode::sigmoid: return "1 / (1 + exp(-$0))";
    case Opcode::expm1: return "expm1($0)";
    case Opcode::atan2: return "atan2($0, $1)";
    case Opcode::erf: return "erf($0)";
    case Opcode::erfc: return "erfc($0)";
    case Opcode::add: return real ? "$0 + $1" : "($T)(($U)$0 + ($U)$1)";
    case Opcode::subtract: return real ? "$0 - $1" : "($T)(($U)$0 - ($U)$1)";
    case Opcode::multiply: return real ? "$0 * $1" : "($T)(($U)$0 * ($U)$1)";
    case Opcode::divide: return "$0 / $1";
    case Opcode::chain_multiply: return "$0 == 0 ? 0 : $0 * $1";
    case Opcode::chain_divide: return "$0 == 0 ? 0 : $0 / $1";
    case Opcode::absorbing_multiply: return "$0 == 0 || $1 == 0 ? 0 : $0 * $1";
    case Opcode::pow: return "pow($0, $1)";
    case Opcode::remainder:
      // The least integer over -1 overflows.
      return real ? "fmod($0, $1) != 0 && (fmod($0, $1) < 0) != ($1 < 0) ? fmod($0, $1) + $1 : fmod($0, $1)"
                  : "$1 == 0 || $1 == -1 ? 0 : $0 % $1 != 0 && ($0 % $1 < 0) != ($1 < 0) ? $0 % $1 + $1 : $0 % $1";
    case Opcode::minimum: return "$0 < $1 || $0 != $0 ? $0 : $1";
    case Opcode::maximum: return "$0 > $1 || $0 != $0 ? $0 : $1";
    case Opcode::less: return "$0 < $1";
    case Opcode::less_equal: return "$0 <= $1";
    case Opcode::equal: return "$0 == $1";
    case Opcode::not_equal: return "$0 != $1";
    case Opcode::logical_and: return "($0 != 0) & ($1 != 0)";
    case Opcode::logical_or: return "($0 != 0) | ($1 != 0)";
    case Opcode::select: return "$0 ? $1 : $2";
    case Opcode::clamp: break;
  }
  return "$0 > $1 || $0 != $0 ? ($0 < $2 || $0 != $0 ? $0 : $2) : ($1 < $2 || $1 != $1 ? $1 : $2)";
}

}  // namespace

std::string expression(Opcode opcode, DType from, DType to, std::span<const std::string> operands) {
  const std::string_view text = pattern(opcode, from, to);
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '$') {
      result += text[i];
    } else if (const char key = text[++i]; key == 'T') {
      result += type_name(to);
    } else if (key == 'U') {
      result += to == DType::i64 ? "u64" : "u32";
    } else {
      result += operands[key - '0'];
    }
  }
  return result;
}

std::string identity_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::sum) return "0";
  const bool is_min = reduction == Reduction::min;
  switch (dtype) {
    case DType::boolean:
    case DType::u8: return is_min ? "255" : "0";
    case DType::i32: return is_min ? "2147483647" : "-2147483647 - 1";
    case DType::i64: return is_min ? "9223372036854775807L" : "-9223372036854775807L - 1";
    case DType::f32:
    case DType::f64: break;
  }
  return is_min ? "INFINITE" : "-INFINITE";
}

}  // namespace weft::gpu

#include "backends/cpu/emit/maps.hpp"

#include <bit>
#include <cmath>

#include "backends/cpu/emit/symbols.hpp"
#include "core/error.hpp"

namespace weft::cpu::jit {
namespace {

using detail::Opcode;

// NaN wins. The machine's instruction gives its second operand for NaN, and for zeros of either sign.
int real_extreme(Builder& builder, Op op, int a, int b) {
  const std::optional<double> bound = builder.constant_of(b, true);
  if (bound && *bound != 0 && !std::isnan(*bound)) return builder.make(op, b, a);
  return builder.make(Op::blend, builder.make(Op::equal_real, a, a), a, builder.make(op, a, b));
}

// Saturates, and gives 0 for NaN.
int real_to_integer(Builder& builder, int x, DType result) {
  if (result == DType::u8) {
    const int positive = builder.make(Op::max_real, x, builder.real(0));
    return builder.make(Op::to_i32, builder.make(Op::min_real, positive, builder.real(255)));
  }
  const int is_too_large = builder.make(Op::less_equal_real, builder.real(0x1p31F), x);
  const int saturated = builder.make(Op::bit_xor, builder.make(Op::to_i32, x), is_too_large);
  return builder.make(Op::bit_and, builder.make(Op::equal_real, x, x), saturated);
}

int lower_cast(Builder& builder, int x, DType operand, DType result) {
  const int zero = builder.integer(0);
  if (operand == DType::boolean) {
    if (result == DType::boolean) return x;
    return builder.make(Op::bit_and, x, detail::is_floating(result) ? builder.real(1) : builder.integer(1));
  }
  if (detail::is_floating(operand)) {
    if (result == operand) return x;
    return result == DType::boolean ? builder.make(Op::unequal_real, x, zero) : real_to_integer(builder, x, result);
  }
  if (result == DType::boolean) return builder.inverse(builder.make(Op::equal_i32, x, zero));
  if (result == DType::u8) return builder.make(Op::bit_and, x, builder.integer(255));
  return detail::is_floating(result) ? builder.make(Op::to_real, x) : x;
}

}  // namespace

std::int64_t lane_of(detail::Word word, DType dtype, int lane_bytes) {
  if (detail::is_floating(dtype)) return lane_of_real(std::bit_cast<double>(word), lane_bytes);
  if (dtype == DType::boolean) return lane_of_integer(word != 0 ? -1 : 0, lane_bytes);
  return lane_of_integer(dtype == DType::u8 ? static_cast<std::uint8_t>(word) : static_cast<std::int32_t>(word),
                         lane_bytes);
}

int lower_map(Builder& builder, Opcode opcode, DType operand, DType result, std::array<int, 3> operands) {
  const int a = operands[0], b = operands[1], c = operands[2];
  const bool is_real = detail::is_floating(operand), is_mask = operand == DType::boolean;
  const auto either = [&](Op real, Op integer) { return builder.make(is_real ? real : integer, a, b); };
  const auto rounded = [&](Rounding rounding) { return builder.unfolded({Op::round_real, {a, -1, -1}, rounding}); };
  const auto unless_zero = [&](int factor, int product) {
    return builder.make(Op::bit_and, builder.make(Op::unequal_real, factor, builder.real(0)), product);
  };
  // A set mask is -1, so masks are ordered the other way round.
  const auto is_below = [&](int x, int y) { return builder.make(Op::greater_i32, is_mask ? x : y, is_mask ? y : x); };
  switch (opcode) {
    case Opcode::cast: return lower_cast(builder, a, operand, result);
    case Opcode::logical_not: return builder.inverse(a);
    case Opcode::negate:
      return is_real ? builder.make(Op::bit_xor, a, builder.real(-0.0))
                     : builder.make(Op::subtract_i32, builder.integer(0), a);
    case Opcode::abs: return is_real ? abs(Symbol(builder, a)).node() : builder.make(Op::abs_i32, a);
    case Opcode::floor: return rounded(down);
    case Opcode::ceil: return rounded(up);
    case Opcode::round: return rounded(to_even);
    case Opcode::sqrt: return builder.make(Op::sqrt_real, a);
    case Opcode::add: return either(Op::add_real, Op::add_i32);
    case Opcode::subtract: return either(Op::subtract_real, Op::subtract_i32);
    case Opcode::multiply: return either(Op::multiply_real, Op::multiply_i32);
    case Opcode::divide: return builder.make(Op::divide_real, a, b);
    case Opcode::chain_multiply: return unless_zero(a, builder.make(Op::multiply_real, a, b));
    case Opcode::chain_divide: return unless_zero(a, builder.make(Op::divide_real, a, b));
    case Opcode::absorbing_multiply: return unless_zero(a, unless_zero(b, builder.make(Op::multiply_real, a, b)));
    case Opcode::minimum:
      return is_real ? real_extreme(builder, Op::min_real, a, b)
                     : builder.make(is_mask ? Op::bit_and : Op::min_i32, a, b);
    case Opcode::maximum:
      return is_real ? real_extreme(builder, Op::max_real, a, b)
                     : builder.make(is_mask ? Op::bit_or : Op::max_i32, a, b);
    case Opcode::less: return is_real ? builder.make(Op::less_real, a, b) : is_below(a, b);
    case Opcode::less_equal: return is_real ? builder.make(Op::less_equal_real, a, b) : builder.inverse(is_below(b, a));
    case Opcode::equal: return either(Op::equal_real, Op::equal_i32);
    case Opcode::not_equal:
      return is_real ? builder.make(Op::unequal_real, a, b) : builder.inverse(builder.make(Op::equal_i32, a, b));
    case Opcode::logical_and: return builder.make(Op::bit_and, a, b);
    case Opcode::logical_or: return builder.make(Op::bit_or, a, b);
    case Opcode::select: return builder.make(Op::blend, a, c, b);
    case Opcode::clamp: {
      const int raised = lower_map(builder, Opcode::maximum, operand, result, {a, b, -1});
      return lower_map(builder, Opcode::minimum, operand, result, {raised, c, -1});
    }
    case Opcode::exp:
    case Opcode::tanh:
    case Opcode::sigmoid:
    case Opcode::erf:
    case Opcode::erfc:
      return detail::visit_floating(operand,
                                    [&]<class T>(T) { return elementary<T>(opcode, Symbol(builder, a)).node(); });
    case Opcode::log:
    case Opcode::log1p:
    case Opcode::sin:
    case Opcode::cos:
    case Opcode::expm1:
    case Opcode::atan2:
    case Opcode::pow:
    case Opcode::remainder: break;
  }
  detail::fail("jit", "expected an opcode that can be lowered, got {}", detail::name_of(opcode));
}

}  // namespace weft::cpu::jit

// Comparisons and logic.
#include <cmath>

#include "ops/arithmetic/operand.hpp"

namespace weft {

using namespace detail;

namespace {

bool holds(Opcode opcode, PlainNumber a, PlainNumber b) {
  if (opcode == Opcode::less) return a < b;
  if (opcode == Opcode::less_equal) return a <= b;
  return (a == b) == (opcode == Opcode::equal);
}

Tensor compare_with_number(std::string_view op, Opcode opcode, const Tensor& x, PlainNumber number,
                           bool number_is_first) {
  const TensorType& type = type_of(op, x);
  // A floating tensor meets the number in its own dtype. Integers compare exactly, with the whole number on the right
  // side.
  PlainNumber bound = number;
  if (!is_floating(type.dtype)) {
    const bool rounds_up = (opcode == Opcode::less) != number_is_first;
    if (number.error == 0) bound = rounds_up ? std::ceil(number.rounded) : std::floor(number.rounded);
    const bool is_ordering = opcode == Opcode::less || opcode == Opcode::less_equal;
    if (!is_ordering && bound != number)
      return constant(opcode == Opcode::not_equal ? 1 : 0, DType::boolean, type.shape);
    if (!fits(bound, type.dtype)) {
      const bool answer = number_is_first ? holds(opcode, number, 0) : holds(opcode, 0, number);
      return constant(answer ? 1 : 0, DType::boolean, type.shape);
    }
  }
  const Tensor other = scalar(exact_word(bound, type.dtype), type);
  return number_is_first ? map(op, opcode, {other, x}) : map(op, opcode, {x, other});
}

Tensor compare(std::string_view op, Opcode opcode, const Operand& a, const Operand& b) {
  using Access = OperandAccess;
  const OpScope scope(name_of(opcode));
  if (Access::is_tensor(a) && Access::is_tensor(b)) {
    return map(op, opcode, converted(op, {&a, &b}, common_dtype(op, {&a, &b})));
  }
  if (Access::is_tensor(a)) return compare_with_number(op, opcode, Access::tensor(a), Access::number(b), false);
  if (Access::is_tensor(b)) return compare_with_number(op, opcode, Access::tensor(b), Access::number(a), true);
  return scalar(holds(opcode, Access::number(a), Access::number(b)) ? 1 : 0, {{}, DType::boolean});
}

Tensor combine(std::string_view op, Opcode opcode, const Tensor& a, const Tensor& b) {
  const OpScope scope(name_of(opcode));
  if (type_of(op, a).dtype != DType::boolean || type_of(op, b).dtype != DType::boolean) {
    fail(op, "expected boolean tensors, got {} and {}", a.dtype(), b.dtype());
  }
  return map(op, opcode, {a, b});
}

}  // namespace

Tensor operator<(const Operand& a, const Operand& b) { return compare("operator<", Opcode::less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare("operator<=", Opcode::less_equal, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return compare("operator>", Opcode::less, b, a); }
Tensor operator>=(const Operand& a, const Operand& b) { return compare("operator>=", Opcode::less_equal, b, a); }
Tensor equal(const Operand& a, const Operand& b) { return compare("equal", Opcode::equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return compare("not_equal", Opcode::not_equal, a, b); }

Tensor operator&(const Tensor& a, const Tensor& b) { return combine("operator&", Opcode::logical_and, a, b); }
Tensor operator|(const Tensor& a, const Tensor& b) { return combine("operator|", Opcode::logical_or, a, b); }

Tensor operator!(const Tensor& x) {
  const OpScope scope(name_of(Opcode::logical_not));
  node_of("operator!", x);
  return map("operator!", Opcode::logical_not, {cast(x, DType::boolean)});
}

Tensor is_nan(const Tensor& x) {
  const OpScope scope("is_nan");
  return map("is_nan", Opcode::not_equal, {x, x});
}

Tensor is_finite(const Tensor& x) {
  const OpScope scope("is_finite");
  const TensorType& type = type_of("is_finite", x);
  if (!is_floating(type.dtype)) return constant(1, DType::boolean, type.shape);
  return abs(x) < constant(std::numeric_limits<double>::infinity(), type.dtype, type.shape);
}

}  // namespace weft

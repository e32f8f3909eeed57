#include "ops/arithmetic/operand.hpp"

namespace weft::detail {
namespace {

Word word_of(std::string_view op, const Operand& operand, DType dtype) {
  const PlainNumber number = OperandAccess::number(operand);
  if (!is_floating(dtype) && !fits(number, dtype))
    fail(op, "expected a number that fits {}, got {}", dtype, number.rounded);
  return exact_word(number, dtype);
}

}  // namespace

bool fits(PlainNumber number, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) {
    return number >= std::numeric_limits<T>::lowest() && number <= std::numeric_limits<T>::max();
  });
}

DType common_dtype(std::string_view op, Operands operands) {
  DType dtype = DType::boolean;
  bool has_real = false;
  bool has_integer = false;
  for (const Operand* operand : operands) {
    if (OperandAccess::is_tensor(*operand)) {
      dtype = promote(dtype, type_of(op, OperandAccess::tensor(*operand)).dtype);
    } else {
      (OperandAccess::is_real(*operand) ? has_real : has_integer) = true;
    }
  }
  if (has_real) return floating(dtype);
  return has_integer && dtype == DType::boolean ? DType::i64 : dtype;
}

Inputs converted(std::string_view op, Operands operands, DType dtype) {
  const auto tensor = [&](std::size_t i) {
    const Operand& operand = *operands.begin()[i];
    if (OperandAccess::is_tensor(operand)) return as_dtype(OperandAccess::tensor(operand), dtype);
    TensorType type = {{}, dtype};
    for (const Operand* other : operands) {
      if (!OperandAccess::is_tensor(*other)) continue;
      const Shape& shape = type_of(op, OperandAccess::tensor(*other)).shape;
      type.shape = type.shape.empty() ? shape : broadcast_shapes(op, type.shape, shape);
    }
    return scalar(word_of(op, operand, dtype), type);
  };
  if (operands.size() == 1) return tensor(0);
  return operands.size() == 2 ? Inputs{tensor(0), tensor(1)} : Inputs{tensor(0), tensor(1), tensor(2)};
}

}  // namespace weft::detail

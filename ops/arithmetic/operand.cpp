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

Tensors converted(std::string_view op, Operands operands, DType dtype) {
  TensorType number_type = {{}, dtype};
  for (const Operand* operand : operands) {
    if (!OperandAccess::is_tensor(*operand)) continue;
    number_type.shape = broadcast_shapes(op, number_type.shape, type_of(op, OperandAccess::tensor(*operand)).shape);
  }
  Tensors tensors;
  tensors.reserve(operands.size());
  for (const Operand* operand : operands) {
    tensors.push_back(OperandAccess::is_tensor(*operand) ? as_dtype(OperandAccess::tensor(*operand), dtype)
                                                         : scalar(word_of(op, *operand, dtype), number_type));
  }
  return tensors;
}

}  // namespace weft::detail

// How tensors and plain numbers meet: promotion, and turning a number into a tensor.
#pragma once

#include <initializer_list>

#include "ops/primitives.hpp"

namespace weft::detail {

struct OperandAccess {
  static bool is_tensor(const Operand& operand) { return operand.kind_ == Operand::Kind::tensor; }
  static bool is_real(const Operand& operand) { return operand.kind_ == Operand::Kind::real; }
  static const Tensor& tensor(const Operand& operand) { return operand.tensor_; }
  static PlainNumber number(const Operand& operand) {
    if (is_real(operand)) return operand.real_;
    if (operand.kind_ == Operand::Kind::integer) return operand.integer_;
    return static_cast<std::uint64_t>(operand.integer_);
  }
};

using Operands = std::initializer_list<const Operand*>;

/// The dtype in which the operands meet.
DType common_dtype(std::string_view op, Operands operands);
/// One to three operands as tensors of `dtype`; numbers take the tensors' shape. Throws for an integer that does not
/// fit.
Inputs converted(std::string_view op, Operands operands, DType dtype);
/// Whether an integer dtype holds this whole number.
bool fits(PlainNumber number, DType dtype);

}  // namespace weft::detail

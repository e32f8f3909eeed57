// Elementwise ops of two or three operands.
#include <cmath>

#include "ops/arithmetic/operand.hpp"
#include "ops/arithmetic/squared_lengths.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor apply(std::string_view op, Opcode opcode, Operands operands, DType dtype) {
  const OpScope scope(name_of(opcode));
  return map(op, opcode, converted(op, operands, dtype));
}

DType numeric_dtype(std::string_view op, Operands operands) {
  const DType dtype = common_dtype(op, operands);
  if (dtype == DType::boolean) fail(op, "expected numbers, got booleans; cast them first");
  return dtype;
}

// Squares and multiplies, a bit of the exponent at a time, so that results are exact and wrap on overflow.
Tensor integer_power(Tensor base, const Tensor& exponent, int bits) {
  const Tensor wide = cast(exponent, DType::i64);
  const Tensor is_lost = (wide < 0) & not_equal(abs(base), 1);
  Tensor result = constant(1, base.dtype());
  for (int bit = 0; bit < bits; ++bit) {
    const Tensor low_bits = bit < 62 ? remainder(wide, std::int64_t{2} << bit) : wide;
    result = where(low_bits >= (std::int64_t{1} << bit), result * base, result);
    base = base * base;
  }
  return where(is_lost, 0, result);
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  const DType dtype = common_dtype("operator+", {&a, &b});
  return apply("operator+", dtype == DType::boolean ? Opcode::logical_or : Opcode::add, {&a, &b}, dtype);
}

Tensor operator*(const Operand& a, const Operand& b) {
  const DType dtype = common_dtype("operator*", {&a, &b});
  Tensor product =
      apply("operator*", dtype == DType::boolean ? Opcode::logical_and : Opcode::multiply, {&a, &b}, dtype);
  if (!OperandAccess::is_tensor(a) || !OperandAccess::is_tensor(b)) return product;
  return with_curvature_at_zero(std::move(product), OperandAccess::tensor(a), OperandAccess::tensor(b));
}

Tensor operator-(const Operand& a, const Operand& b) {
  return apply("operator-", Opcode::subtract, {&a, &b}, numeric_dtype("operator-", {&a, &b}));
}

Tensor operator/(const Operand& a, const Operand& b) {
  return apply("operator/", Opcode::divide, {&a, &b}, floating(common_dtype("operator/", {&a, &b})));
}

Tensor operator-(const Tensor& x) {
  const Operand operand = x;
  return apply("operator-", Opcode::negate, {&operand}, numeric_dtype("operator-", {&operand}));
}

Tensor& operator+=(Tensor& x, const Operand& y) { return x = x + y; }
Tensor& operator-=(Tensor& x, const Operand& y) { return x = x - y; }
Tensor& operator*=(Tensor& x, const Operand& y) { return x = x * y; }
Tensor& operator/=(Tensor& x, const Operand& y) { return x = x / y; }

Tensor remainder(const Operand& a, const Operand& b) {
  return apply("remainder", Opcode::remainder, {&a, &b}, numeric_dtype("remainder", {&a, &b}));
}

Tensor minimum(const Operand& a, const Operand& b) {
  return apply("minimum", Opcode::minimum, {&a, &b}, common_dtype("minimum", {&a, &b}));
}

Tensor maximum(const Operand& a, const Operand& b) {
  return apply("maximum", Opcode::maximum, {&a, &b}, common_dtype("maximum", {&a, &b}));
}

Tensor atan2(const Operand& y, const Operand& x) {
  return apply("atan2", Opcode::atan2, {&y, &x}, floating(common_dtype("atan2", {&y, &x})));
}

Tensor pow(const Tensor& x, const Operand& exponent) { return power(x, exponent); }

Tensor detail::power(const Operand& base, const Operand& exponent) {
  const OpScope scope("pow");
  const DType dtype = numeric_dtype("pow", {&base, &exponent});
  Inputs operands = converted("pow", {&base, &exponent}, dtype);
  if (OperandAccess::is_tensor(exponent)) {
    return is_floating(dtype) ? map("pow", Opcode::pow, std::move(operands))
                              : integer_power(operands[0], operands[1], 63);
  }
  const PlainNumber number = OperandAccess::number(exponent);
  // The commonest power, and many times faster as a product.
  if (number == 2) return square(operands[0]);
  if (is_floating(dtype)) return map("pow", Opcode::pow, std::move(operands));
  if (number < 0) fail("pow", "expected no negative integer power of integers, got {}", number.rounded);
  return integer_power(operands[0], operands[1],
                       static_cast<int>(std::bit_width(static_cast<std::uint64_t>(exact_word(number, DType::i64)))));
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const OpScope scope("clamp");
  const Operand value = x;
  const DType dtype = common_dtype("clamp", {&value, &low, &high});
  Inputs operands = converted("clamp", {&value, &low, &high}, dtype);
  if (dtype == DType::boolean) return minimum(maximum(operands[0], operands[1]), operands[2]);
  return map("clamp", Opcode::clamp, std::move(operands));
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const OpScope scope("where");
  check_boolean("where", "condition", condition);
  const Inputs branches = converted("where", {&if_true, &if_false}, common_dtype("where", {&if_true, &if_false}));
  return map("where", Opcode::select, {condition, branches[0], branches[1]});
}

Tensor mask_fill(const Tensor& x, const Tensor& mask, PlainNumber value) {
  const OpScope scope("mask_fill");
  check_boolean("mask_fill", "mask", mask);
  const TensorType& type = type_of("mask_fill", x);
  return map("mask_fill", Opcode::select, {mask, scalar(exact_word(value, type.dtype), type), x});
}

}  // namespace weft

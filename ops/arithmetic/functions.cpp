// Elementwise functions of one tensor.
#include <numbers>

#include "ops/arithmetic/squared_lengths.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor of_reals(Opcode opcode, const Tensor& x) {
  const OpScope scope(name_of(opcode));
  return map(name_of(opcode), opcode, {as_floating(name_of(opcode), x)});
}

Tensor rounded(Opcode opcode, const Tensor& x) {
  return is_floating(type_of(name_of(opcode), x).dtype) ? of_reals(opcode, x) : x;
}

// Not 1 + erf, which loses the left tail.
Tensor normal_share(const Tensor& x) { return 0.5 * of_reals(Opcode::erfc, x * (-std::numbers::sqrt2 / 2)); }
Tensor exact_gelu(const Tensor& x) { return x * normal_share(x); }
// Its exponential is the one inside erfc, so compiled code has it once.
Tensor exact_gelu_slope(const Tensor& x) {
  const Tensor scaled = x * (-std::numbers::sqrt2 / 2);
  return normal_share(x) - chain_multiply(exp(-(scaled * scaled)), scaled * std::numbers::inv_sqrtpi);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which keeps the left tail.
constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, gelu_cubic = 0.044715 * gelu_linear;
Tensor approximate_share(const Tensor& x) { return sigmoid((gelu_linear + gelu_cubic * (x * x)) * x); }
Tensor approximate_gelu(const Tensor& x) { return x * approximate_share(x); }
Tensor approximate_gelu_slope(const Tensor& x) {
  const Tensor share = approximate_share(x);
  return share + chain_multiply(share * (1 - share), (gelu_linear + 3 * gelu_cubic * (x * x)) * x);
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  const OpScope scope("cast");
  check_option("cast", dtype);
  return distinct_from(x, as_dtype(x, dtype));
}

Tensor abs(const Tensor& x) {
  const OpScope scope("abs");
  return is_unsigned(type_of("abs", x).dtype) ? x : map("abs", Opcode::abs, {x});
}
Tensor floor(const Tensor& x) { return rounded(Opcode::floor, x); }
Tensor ceil(const Tensor& x) { return rounded(Opcode::ceil, x); }
Tensor round(const Tensor& x) { return rounded(Opcode::round, x); }
Tensor sqrt(const Tensor& x) { return of_reals(Opcode::sqrt, x); }
Tensor exp(const Tensor& x) { return of_reals(Opcode::exp, x); }
Tensor log(const Tensor& x) { return of_reals(Opcode::log, x); }
Tensor expm1(const Tensor& x) { return of_reals(Opcode::expm1, x); }
Tensor log1p(const Tensor& x) { return of_reals(Opcode::log1p, x); }
Tensor erf(const Tensor& x) { return of_reals(Opcode::erf, x); }
Tensor sin(const Tensor& x) { return of_reals(Opcode::sin, x); }
Tensor cos(const Tensor& x) { return of_reals(Opcode::cos, x); }
Tensor tanh(const Tensor& x) { return of_reals(Opcode::tanh, x); }
Tensor sigmoid(const Tensor& x) { return of_reals(Opcode::sigmoid, x); }

Tensor rsqrt(const Tensor& x) {
  const OpScope scope("rsqrt");
  return 1 / sqrt(as_floating("rsqrt", x));
}

Tensor sign(const Tensor& x) {
  const OpScope scope("sign");
  const DType dtype = type_of("sign", x).dtype;
  const Tensor is_positive = as_dtype(x > 0, dtype);
  return is_unsigned(dtype) ? is_positive : is_positive - as_dtype(x < 0, dtype);
}

Tensor square(const Tensor& x) {
  const OpScope scope("square");
  if (type_of("square", x).dtype == DType::boolean) return x;
  return with_curvature_at_zero(map("square", Opcode::multiply, {x, x}), x, x);
}

// Asking whether x <= 0, not x > 0, lets NaN through.
Tensor relu(const Tensor& x) {
  const OpScope scope("relu");
  if (is_unsigned(type_of("relu", x).dtype)) return x;
  const Tensor zero = constant(0, x.dtype(), x.shape());
  return where(x <= zero, zero, x);
}

Tensor leaky_relu(const Tensor& x, double slope) {
  const OpScope scope("leaky_relu");
  const Tensor real = as_floating("leaky_relu", x);
  return where(real > 0, real, real * slope);
}

Tensor gelu(const Tensor& x) { return elementwise_formula<exact_gelu, exact_gelu_slope>("gelu", x); }
Tensor gelu_tanh(const Tensor& x) {
  return elementwise_formula<approximate_gelu, approximate_gelu_slope>("gelu_tanh", x);
}

Tensor silu(const Tensor& x) {
  const OpScope scope("silu");
  const Tensor real = as_floating("silu", x);
  return real * sigmoid(real);
}

Tensor elu(const Tensor& x, double alpha) {
  const OpScope scope("elu");
  const Tensor real = as_floating("elu", x);
  return where(real > 0, real, expm1(real) * alpha);
}

Tensor softplus(const Tensor& x) {
  const OpScope scope("softplus");
  const Tensor real = as_floating("softplus", x);
  return where(real > 20, real, log1p(exp(real)));
}

}  // namespace weft

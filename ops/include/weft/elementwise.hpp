/// @file
/// Elementwise ops, with NumPy's broadcasting.
#pragma once

#include <cstdint>
#include <type_traits>

#include <weft/tensor.hpp>

namespace weft {

class Parameter;
namespace nn {
class Buffer;
}
namespace detail {
struct OperandAccess;
}

/// A tensor or a plain number. A number takes the tensor's dtype, but a floating one makes integers f32.
class Operand {
 public:
  /// A tensor.
  Operand(const Tensor& tensor) : tensor_(tensor) {}
  /// A parameter's value of this moment, tracked.
  Operand(const Parameter& parameter);
  /// A buffer's value of this moment.
  Operand(const nn::Buffer& buffer);
  /// A number: an argument to the plan, so changing it builds no new one.
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : real_(static_cast<double>(number)) {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = Kind::real;
    } else {
      integer_ = static_cast<std::int64_t>(number);
      kind_ = std::is_unsigned_v<T> && integer_ < 0 ? Kind::huge_integer : Kind::integer;
    }
  }

 private:
  friend struct detail::OperandAccess;
  enum class Kind { tensor, integer, huge_integer, real };

  Tensor tensor_;
  Kind kind_ = Kind::tensor;
  std::int64_t integer_ = 0;
  double real_ = 0;
};

namespace detail {
Tensor power(const Operand& base, const Operand& exponent);
}

/// Sum. Integers wrap on overflow.
Tensor operator+(const Operand& a, const Operand& b);
/// Difference.
Tensor operator-(const Operand& a, const Operand& b);
/// Product.
Tensor operator*(const Operand& a, const Operand& b);
/// True division, also of integers.
Tensor operator/(const Operand& a, const Operand& b);
/// Negation.
Tensor operator-(const Tensor& x);
/// x = x + y. Rebinds this handle alone.
Tensor& operator+=(Tensor& x, const Operand& y);
/// x = x - y. Rebinds this handle alone.
Tensor& operator-=(Tensor& x, const Operand& y);
/// x = x * y. Rebinds this handle alone.
Tensor& operator*=(Tensor& x, const Operand& y);
/// x = x / y. Rebinds this handle alone.
Tensor& operator/=(Tensor& x, const Operand& y);

/// Comparisons give booleans. A floating tensor rounds a number to its own dtype, and integers compare exactly.
Tensor operator<(const Operand& a, const Operand& b);
/// Less or equal.
Tensor operator<=(const Operand& a, const Operand& b);
/// Greater.
Tensor operator>(const Operand& a, const Operand& b);
/// Greater or equal.
Tensor operator>=(const Operand& a, const Operand& b);
/// Equal; NaN equals nothing.
Tensor equal(const Operand& a, const Operand& b);
/// Not equal.
Tensor not_equal(const Operand& a, const Operand& b);
/// The same as equal.
inline Tensor operator==(const Operand& a, const Operand& b) { return equal(a, b); }
/// The same as not_equal.
inline Tensor operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
/// Logical and of two boolean tensors.
Tensor operator&(const Tensor& a, const Tensor& b);
/// Logical or of two boolean tensors.
Tensor operator|(const Tensor& a, const Tensor& b);
/// True where x is false or zero.
Tensor operator!(const Tensor& x);

/// Magnitude, with slope 0 at 0.
Tensor abs(const Tensor& x);
/// Rounds down. No gradient.
Tensor floor(const Tensor& x);
/// Rounds up. No gradient.
Tensor ceil(const Tensor& x);
/// Rounds to nearest, ties to even. No gradient.
Tensor round(const Tensor& x);
/// -1, 0 or 1 in x's dtype, and 0 for NaN. No gradient.
Tensor sign(const Tensor& x);
/// x * x.
Tensor square(const Tensor& x);
/// Square root. Like the functions below, it gives f32 for integers.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
/// e to the power x.
Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
/// Natural logarithm.
Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);
/// Sine, of radians.
Tensor sin(const Tensor& x);
/// Cosine, of radians.
Tensor cos(const Tensor& x);
/// Tangent, of radians.
Tensor tan(const Tensor& x);
/// Inverse sine, from -pi/2 to pi/2.
Tensor asin(const Tensor& x);
/// Inverse cosine, from 0 to pi.
Tensor acos(const Tensor& x);
/// Inverse tangent, from -pi/2 to pi/2.
Tensor atan(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi, with slope 0 at the origin.
Tensor atan2(const Operand& y, const Operand& x);
/// Hyperbolic sine.
Tensor sinh(const Tensor& x);
/// Hyperbolic cosine.
Tensor cosh(const Tensor& x);
/// Hyperbolic tangent.
Tensor tanh(const Tensor& x);
/// Inverse hyperbolic sine.
Tensor asinh(const Tensor& x);
/// Inverse hyperbolic cosine.
Tensor acosh(const Tensor& x);
/// Inverse hyperbolic tangent.
Tensor atanh(const Tensor& x);
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
/// max(x, 0), with slope 0 at 0. Keeps the dtype.
Tensor relu(const Tensor& x);
/// x times the normal distribution function: the exact form.
Tensor gelu(const Tensor& x);
/// GELU's approximation by tanh, as in GPT-2.
Tensor gelu_tanh(const Tensor& x);
/// x * sigmoid(x).
Tensor silu(const Tensor& x);
/// x above 0, else alpha * (exp(x) - 1).
Tensor elu(const Tensor& x, double alpha = 1);
/// log(1 + exp(x)), and x itself above 20.
Tensor softplus(const Tensor& x);
/// x above 0, else slope * x.
Tensor leaky_relu(const Tensor& x, double slope = 0.01);
/// True where x is NaN.
Tensor is_nan(const Tensor& x);
/// True where x is neither NaN nor infinite.
Tensor is_finite(const Tensor& x);
/// x to a power. Integers to integer powers stay integers.
Tensor pow(const Tensor& x, const Operand& exponent);
/// A number to a tensor's power.
template <class Number>
  requires std::is_arithmetic_v<Number>
Tensor pow(Number base, const Tensor& exponent) {
  return detail::power(base, exponent);
}
/// The divisor's sign, as in Python. An integer modulo 0 is 0.
Tensor remainder(const Operand& a, const Operand& b);
/// The same as remainder: the sign is b's, as in Python and unlike C++.
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
/// The smaller. Propagates NaN; ties share the gradient.
Tensor minimum(const Operand& a, const Operand& b);
/// The larger. Propagates NaN; ties share the gradient.
Tensor maximum(const Operand& a, const Operand& b);
/// Limits x to [low, high]. The gradient passes to x at equality.
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
/// Selects by a boolean condition, in values and in gradients.
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);
/// x, with `value` where the boolean mask is true.
Tensor mask_fill(const Tensor& x, const Tensor& mask, PlainNumber value);
/// Converts. Float to integer truncates and saturates, and NaN gives 0.
Tensor cast(const Tensor& x, DType dtype);

}  // namespace weft

// cumsum, cumprod and prod.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "ops/arithmetic/exponents.hpp"
#include "ops/arithmetic/reduced.hpp"
#include "ops/sequences/definitions.hpp"

namespace weft {

using namespace detail;

namespace {

// Accumulates the combined pairs, which gives the odd positions, and takes one more step from each to the even ones:
// [a b c d e] -> [ab cd] -> [ab abcd] -> [a ab abc abcd abcde]. The work halves in each round, and nothing divides.
Tensor accumulated_in_pairs(const Tensor& x, bool multiplies) {
  const std::int64_t length = x.size(1);
  if (length < 2) return x;
  const auto combined = [&](const Tensor& a, const Tensor& b) {
    if (!multiplies) return a + b;
    // In the derivatives, a factor of 0 must hide whatever the others come to.
    return is_floating(a.dtype()) ? where(is_nan(a * b), a * b, absorbing_multiply(a, b)) : a * b;
  };
  const Tensor odd =
      accumulated_in_pairs(combined(slice(x, 1, 0, length - 1, 2), slice(x, 1, 1, length, 2)), multiplies);
  const Tensor with_odd = place(x, odd, {0, 1, 0}, {1, 2, 1}, false);
  if (length == 2) return with_odd;
  const Tensor even = combined(slice(odd, 1, 0, (length - 1) / 2), slice(x, 1, 2, length, 2));
  return place(with_odd, even, {0, 2, 0}, {1, 2, 1}, false);
}

Tensor accumulated(std::string_view op, bool multiplies, const Tensor& x, int axis) {
  const auto& [shape, dtype] = type_of(op, x);
  const TensorType type = {around_axis(shape, checked_axis(op, axis, rank_of(shape))), promote(dtype, DType::i64)};
  return reshaped(call(std::make_shared<Cumulative>(multiplies), {reshaped(as_dtype(x, type.dtype), type.shape)}, type),
                  shape);
}

}  // namespace

// Factors are scaled so that every running product is near 1. Then so is the product of any run of them.
Tensor Cumulative::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  if (!multiplies || !is_floating(x.dtype()) || x.size(1) < 2) return accumulated_in_pairs(x, multiplies);
  const Tensor exponents = coarse_exponent(cumsum(binary_magnitude(x), 1));
  const Tensor earlier = place(zeros_like(x), slice(exponents, 1, 0, -1), {0, 1, 0}, {1, 1, 1}, false);
  return times_power_of_two(accumulated_in_pairs(times_power_of_two(x, earlier - exponents), true), exponents);
}

Tensor cumsum(const Tensor& x, AxisArgument axis) {
  const OpScope scope("cumsum");
  return accumulated("cumsum", false, x, axis);
}
Tensor cumprod(const Tensor& x, AxisArgument axis) {
  const OpScope scope("cumprod");
  return accumulated("cumprod", true, x, axis);
}

Tensor prod(const Tensor& x) { return prod(x, all_axes("prod", x)); }

Tensor prod(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  const OpScope scope("prod");
  const Reduced reduced("prod", x, axes, keep_axes);
  if (reduced.count == 0) return constant(1, promote(x.dtype(), DType::i64), reduced.result);
  Axes others, multiplied;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Axes& list = reduced.kept[axis] == x.size(axis) ? others : multiplied;
    list = appended(list, axis);
  }
  const Tensor rows = reshaped(permute(x, joined(others, multiplied)), {numel(reduced.kept), reduced.count});
  return reshaped(slice(cumprod(rows, 1), 1, -1), reduced.result);
}

}  // namespace weft

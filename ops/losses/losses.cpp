// Means of differences, and of what a mask selects.
#include <optional>

#include <weft/arrange.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

Tensor mean_square_error(const Tensors& inputs) { return mean(square(inputs[0] - inputs[1])); }
Tensor mean_absolute_error(const Tensors& inputs) { return mean(abs(inputs[0] - inputs[1])); }

Tensor mean_huber_error(const Tensors& inputs) {
  const Tensor error = inputs[0] - inputs[1], &delta = inputs[2];
  return mean(where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta)));
}

Tensor call_on_pair(std::string_view op, const DefinitionPtr& definition, const Tensor& a, const Tensor& b,
                    std::optional<double> number = {}) {
  const TensorType &first = type_of(op, a), &second = type_of(op, b);
  const Shape shape = broadcast_shapes(op, first.shape, second.shape);
  if (numel(shape) != numel(first.shape) && numel(shape) != numel(second.shape)) {
    fail(op, "expected equal shapes, or one that broadcasts to the other, got {} and {}", first.shape, second.shape);
  }
  const DType dtype = floating(promote(first.dtype, second.dtype));
  Tensors inputs = {as_dtype(a, dtype), as_dtype(b, dtype)};
  if (number) inputs.push_back(argument(*number, dtype));
  return call(definition, std::move(inputs), {{}, dtype});
}

Tensor mean_where(const Tensors& inputs) {
  const Tensor &x = inputs[0], mask = broadcast_to(inputs[1], x.shape());
  const Tensor selected = where(mask, x, 0), count = as_dtype(sum(mask), x.dtype());
  const Tensor plain = sum(selected) / count;
  // The second form rounds more, but cannot overflow.
  return where(is_finite(plain), plain, mean(selected) * (static_cast<double>(x.numel()) / count));
}

}  // namespace

Tensor mse_loss(const Tensor& a, const Tensor& b) {
  constexpr auto op = "mse_loss";
  const OpScope scope(op);
  return call_on_pair(op, formula<mean_square_error>(op), a, b);
}

Tensor l1_loss(const Tensor& a, const Tensor& b) {
  constexpr auto op = "l1_loss";
  const OpScope scope(op);
  return call_on_pair(op, formula<mean_absolute_error>(op), a, b);
}

Tensor huber_loss(const Tensor& a, const Tensor& b, double delta) {
  constexpr auto op = "huber_loss";
  const OpScope scope(op);
  if (!(delta > 0)) fail(op, "expected a positive delta, got {}", delta);
  return call_on_pair(op, formula<mean_huber_error>(op), a, b, delta);
}

Tensor masked_mean(const Tensor& x, const Tensor& mask) {
  constexpr auto op = "masked_mean";
  const OpScope scope(op);
  const TensorType &values = type_of(op, x), &selection = type_of(op, mask);
  check_boolean(op, "mask", mask);
  check_broadcasts_to(op, "a mask", selection.shape, values.shape);
  const DType dtype = floating(values.dtype);
  return call(formula<mean_where>(op), {as_dtype(x, dtype), mask}, {{}, dtype});
}

}  // namespace weft

// layer_norm and dropout, which <weft/losses.hpp> declares too.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/arithmetic/centring.hpp"
#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

Shape row_shape(const Tensor& x) { return with_size(x.shape(), x.rank() - 1, 1); }

Tensor normalized(const Tensors& in) {
  return in[0].numel() == 0 ? in[0] : standardised(in[0], row_shape(in[0]), in[1]);
}
Tensor normalized_gradient(const Tensors& in, const Tensor& cotangent) {
  return in[0].numel() == 0 ? cotangent : standardised_gradient(in[0], row_shape(in[0]), in[1], cotangent);
}

}  // namespace

Tensor layer_norm(const Tensor& x, double epsilon) {
  constexpr auto op = "layer_norm";
  const OpScope scope(op);
  const TensorType& type = type_of(op, x);
  if (type.shape.empty()) fail(op, "expected at least one axis, got a scalar");
  check_amount(op, "epsilon", epsilon);
  const DType dtype = floating(type.dtype);
  return call(formula<normalized, normalized_gradient>(op), {as_dtype(x, dtype), argument(epsilon, dtype)},
              {type.shape, dtype});
}

Tensor dropout(const Tensor& x, double probability) {
  constexpr auto op = "dropout";
  const OpScope scope(op);
  const TensorType& type = type_of(op, x);
  check_range(op, "a probability", probability, 0, 1);
  if (probability == 0) return cast(x, floating(type.dtype));
  const double gain = probability < 1 ? 1 / (1 - probability) : 0;
  return where(rand(type.shape) < probability, constant(0, floating(type.dtype)), x * gain);
}

}  // namespace weft

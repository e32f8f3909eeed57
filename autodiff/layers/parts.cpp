#include "autodiff/layers/parts.hpp"

#include <cmath>

#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/training/parameter.hpp"
#include "ops/formula.hpp"

namespace weft::detail {
namespace {

Tensor affine_map(const Tensors& inputs) {
  const Tensor &x = inputs[0], &weight = inputs[1];
  // As one matrix, so that the weight's gradient is one product and not a sum of many.
  const Shape leading = part(x.shape(), 0, x.rank() - 1);
  const Tensor product = matmul(reshape(x, {numel(leading), x.size(-1)}), transpose(weight));
  return reshape(inputs.size() > 2 ? product + inputs[2] : product, appended(leading, weight.size(0)));
}

}  // namespace

TensorType parameter_type(std::string_view op, const Shape& shape, DType dtype) {
  const TensorType type = checked_type(op, shape, dtype);
  if (!is_floating(dtype)) fail(op, "expected a dtype of f32 or f64, got {}", dtype);
  return type;
}

Parameter drawn(const TensorType& type, double bound) {
  return Parameter(rand(type.shape, type.dtype) * (2 * bound) - bound);
}

double default_bound(const Shape& weight) {
  const auto fan_in = static_cast<double>(numel(part(weight, 1)));
  return fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
}

Parameter left_out() {
  Parameter empty(zeros(0));
  ParameterAccess::slot(empty).is_left_out = true;
  return empty;
}

const TensorType& features_type(std::string_view op, const Tensor& x, std::int64_t features) {
  const TensorType& type = type_of(op, x);
  if (type.shape.empty() || type.shape[-1] != features) {
    fail(op, "expected {} features on the last axis, got shape {}", features, type.shape);
  }
  return type;
}

Tensor linear_map(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Shape matrix = weight.shape();
  if (matrix.size() != 2 || (!is_left_out(bias) && bias.shape() != Shape(matrix[0]))) {
    fail(op, "expected a weight [out, in] and a bias [out], got {} and {}", matrix, bias.shape());
  }
  const TensorType& type = features_type(op, x, matrix[1]);
  Inputs inputs = is_left_out(bias) ? Inputs{x, weight} : Inputs{x, weight, bias};
  // A scan has to see the product, to move work on the weight out of its loop.
  if (turn_seed != nullptr) return affine_map(inputs.to_vector());
  const DType dtype = promote(type.dtype, promote(weight.dtype(), inputs.end()[-1].dtype()));
  return call(formula<affine_map>("Linear"), std::move(inputs),
              {with_size(type.shape, rank_of(type.shape) - 1, matrix[0]), dtype});
}

Tensor per_channel(const Tensor& values, int rank) {
  return reshape(values, with_size(filled(rank, 1), 1, values.numel()));
}

}  // namespace weft::detail

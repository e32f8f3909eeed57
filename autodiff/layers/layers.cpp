#include <algorithm>
#include <cmath>

#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/nn.hpp>
#include <weft/reduction.hpp>

#include "ops/formula.hpp"

namespace weft::nn {
namespace {

using namespace detail;

Shape checked(const char* op, const Shape& shape) {
  check_shape(op, shape);
  return shape;
}

/// PyTorch's default for weights and biases alike: uniform within 1 / sqrt(inputs to each output).
Parameter drawn(const Shape& shape, const Shape& weight_shape) {
  const auto fan_in = static_cast<double>(numel(part(weight_shape, 1)));
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  return Parameter(rand(shape) * (2 * bound) - bound);
}
Parameter drawn_weight(const Shape& shape) { return drawn(shape, shape); }

Shape conv_weight_shape(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options) {
  constexpr auto op = "Conv";
  const std::int64_t groups = options.groups;
  if (groups < 1 || in < 1 || out < 1 || in % groups != 0 || out % groups != 0) {
    fail(op, "expected positive channel counts that the groups divide, got {} and {} in {} groups", in, out, groups);
  }
  if (window.empty() || window.size() > 3 || std::ranges::min(window) < 1) {
    fail(op, "expected a window of 1 to 3 positive sizes, got {}", window);
  }
  return checked(op, joined({out, in / groups}, window));
}

const TensorType& features_type(const char* op, const Tensor& x, std::int64_t features) {
  const TensorType& type = type_of(op, x);
  if (type.shape.empty() || type.shape[-1] != features) {
    fail(op, "expected {} features on the last axis, got shape {}", features, type.shape);
  }
  return type;
}

Tensor affine_map(const Tensors& inputs) {
  const Tensor &x = inputs[0], &weight = inputs[1], &bias = inputs[2];
  // As one matrix, so that the weight's gradient is one product and not a sum of many.
  const Shape leading = part(x.shape(), 0, x.rank() - 1);
  const Tensor rows = reshape(x, {numel(leading), x.size(-1)});
  return reshape(matmul(rows, transpose(weight)) + bias, appended(leading, weight.size(0)));
}

}  // namespace

Linear::Linear(std::int64_t in, std::int64_t out)
    : weight(add("weight", drawn_weight(checked("Linear", {out, in})))),
      bias(add("bias", drawn(out, weight.shape()))) {}

Tensor Linear::operator()(const Tensor& x) const {
  constexpr auto op = "Linear";
  const Shape matrix = weight.shape();
  if (matrix.size() != 2 || bias.shape() != Shape(matrix[0])) {
    fail(op, "expected a weight [out, in] and a bias [out], got {} and {}", matrix, bias.shape());
  }
  const TensorType& type = features_type(op, x, matrix[1]);
  const DType dtype = promote(type.dtype, promote(weight.dtype(), bias.dtype()));
  return call(formula<affine_map>(op), {x, weight, bias},
              {with_size(type.shape, rank_of(type.shape) - 1, matrix[0]), dtype});
}

Conv::Conv(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options)
    : weight(add("weight", drawn_weight(conv_weight_shape(in, out, window, options)))),
      bias(add("bias", drawn(out, weight.shape()))),
      options_(options) {}

Tensor Conv::operator()(const Tensor& x) const {
  const Tensor response = conv(x, weight, options_);
  return response + reshape(bias, with_size(filled(response.rank(), 1), 1, response.size(1)));
}

LayerNorm::LayerNorm(std::int64_t features)
    : weight(add("weight", Parameter(ones(checked("LayerNorm", features))))),
      bias(add("bias", Parameter(zeros(features)))) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  features_type("LayerNorm", x, weight.shape()[0]);
  return layer_norm(x) * weight + bias;
}

Dropout::Dropout(double probability) : probability_(probability) {
  if (!(probability >= 0 && probability <= 1))
    fail("Dropout", "expected a probability from 0 to 1, got {}", probability);
}

Tensor Dropout::operator()(const Tensor& x) const { return dropout(x, is_training() ? probability_ : 0); }

}  // namespace weft::nn

#include <limits>

#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "autodiff/layers/buffer.hpp"
#include "autodiff/layers/parts.hpp"
#include "ops/arithmetic/centring.hpp"
#include "ops/formula.hpp"

namespace weft::nn {
namespace {

using namespace detail;

Tensor filled_vector(std::string_view op, std::int64_t size, double value, DType dtype) {
  const TensorType type = parameter_type(op, size, dtype);
  return constant(value, type.dtype, type.shape);
}
Parameter first_scale(std::string_view op, std::int64_t size, DType dtype) {
  return Parameter(filled_vector(op, size, 1, dtype));
}
Parameter first_shift(std::int64_t size, DType dtype) { return Parameter(zeros(size, dtype)); }

double checked_epsilon(std::string_view op, std::int64_t size, double epsilon) {
  check_shape(op, size);
  check_amount(op, "epsilon", epsilon);
  return epsilon;
}

Tensor scaled_and_shifted(Tensor x, const Tensor& weight, const Tensor& bias, bool is_per_channel) {
  if (!is_left_out(weight)) x *= is_per_channel ? per_channel(weight, x.rank()) : weight;
  if (!is_left_out(bias)) x += is_per_channel ? per_channel(bias, x.rank()) : bias;
  return x;
}

const Shape& channels_shape(std::string_view op, const Tensor& x, std::int64_t channels) {
  const Shape& shape = type_of(op, x).shape;
  if (shape.size() < 2 || shape[1] != channels) fail(op, "expected [N, {}, ...], got shape {}", channels, shape);
  return shape;
}

Tensor normalized_in_groups(const Tensor& x, std::int64_t groups, double epsilon) {
  const Shape shape = x.shape();
  const std::int64_t each = groups > 0 ? numel(part(shape, 1)) / groups : 0;
  return reshape(layer_norm(reshape(x, {shape[0], groups, each}), epsilon), shape);
}

Tensor over_root_mean_square(const Tensors& in) {
  return in[0] * inverse_root_of(mean(square(in[0]), -1, true), in[1]);
}

// BatchNorm's formulas each find the batch's statistics, and the planner computes those once.
Shape channel_shape(const Tensor& x) { return with_size(filled(x.rank(), 1), 1, x.size(1)); }

/// Inputs (x, epsilon, and the batch's statistics, which are there only to be evaluated with it).
Tensor by_batch_statistics(const Tensors& in) { return standardised(in[0], channel_shape(in[0]), in[1]); }
Tensor batch_gradient(const Tensors& in, const Tensor& cotangent) {
  return standardised_gradient(in[0], channel_shape(in[0]), in[1], cotangent);
}
/// Inputs (x, epsilon, mean, variance).
Tensor by_running_statistics(const Tensors& in) {
  return (in[0] - per_channel(in[2], in[0].rank())) / sqrt(per_channel(in[3], in[0].rank()) + in[1]);
}

enum class Statistic { mean, variance };

/// Inputs (x, the largest number that the buffers hold). Both statistics are NaN if either is beyond that.
template <Statistic Wanted>
Tensor batch_statistic(const Tensors& in) {
  const Centring batch(in[0], channel_shape(in[0]));
  const auto count = static_cast<double>(numel(removed(in[0].shape(), 1)));
  const Tensor unbiased = batch.variance * (count / (count - 1));
  return where(maximum(abs(batch.mean), unbiased) <= in[1], Wanted == Statistic::mean ? batch.mean : unbiased, NAN);
}

/// A kept leaf, in the buffer's type.
template <Statistic Wanted>
Tensor statistic_for(const nn::Buffer& buffer, const Tensor& x, const Tensor& largest) {
  const Tensor value = make_node(prim::Call{formula<batch_statistic<Wanted>>("BatchNorm"), Impl::automatic},
                                 {channel_shape(x), x.dtype()}, {x, largest}, false);
  return make_node(prim::Leaf{true}, {channel_shape(x), buffer.dtype()}, {as_dtype(value, buffer.dtype())}, false);
}

}  // namespace

LayerNorm::LayerNorm(std::int64_t features, const NormOptions& options)
    : weight(add("weight", options.affine ? first_scale("LayerNorm", features, options.dtype) : left_out())),
      bias(add("bias", options.affine && options.bias ? first_shift(features, options.dtype) : left_out())),
      features_(features),
      epsilon_(checked_epsilon("LayerNorm", features, options.epsilon)) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  const LayerScope scope("LayerNorm", *this);
  features_type("LayerNorm", x, is_left_out(weight) ? features_ : weight.shape()[0]);
  return scaled_and_shifted(layer_norm(x, epsilon_), weight, bias, false);
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, const NormOptions& options)
    : weight(add("weight", options.affine ? first_scale("GroupNorm", channels, options.dtype) : left_out())),
      bias(add("bias", options.affine && options.bias ? first_shift(channels, options.dtype) : left_out())),
      groups_(groups),
      channels_(channels),
      epsilon_(checked_epsilon("GroupNorm", channels, options.epsilon)) {
  if (groups < 1 || channels % groups != 0)
    fail("GroupNorm", "expected positive groups that divide the {} channels, got {}", channels, groups);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  const LayerScope scope("GroupNorm", *this);
  channels_shape("GroupNorm", x, channels_);
  return scaled_and_shifted(normalized_in_groups(x, groups_, epsilon_), weight, bias, true);
}

InstanceNorm::InstanceNorm(std::int64_t channels, const InstanceNormOptions& options)
    : weight(add("weight", options.affine ? first_scale("InstanceNorm", channels, options.dtype) : left_out())),
      bias(add("bias", options.affine ? first_shift(channels, options.dtype) : left_out())),
      channels_(channels),
      epsilon_(checked_epsilon("InstanceNorm", channels, options.epsilon)) {}

Tensor InstanceNorm::operator()(const Tensor& x) const {
  const LayerScope scope("InstanceNorm", *this);
  const Shape& shape = channels_shape("InstanceNorm", x, channels_);
  if (numel(part(shape, 2)) == 1)
    fail("InstanceNorm", "expected more than one value in each channel, got shape {}", shape);
  return scaled_and_shifted(normalized_in_groups(x, channels_, epsilon_), weight, bias, true);
}

RMSNorm::RMSNorm(std::int64_t features, const RMSNormOptions& options)
    : weight(add("weight", options.affine ? first_scale("RMSNorm", features, options.dtype) : left_out())),
      features_(features),
      epsilon_(options.epsilon) {
  checked_epsilon("RMSNorm", features, epsilon_.value_or(0));
}

Tensor RMSNorm::operator()(const Tensor& x) const {
  const LayerScope scope("RMSNorm", *this);
  constexpr auto op = "RMSNorm";
  const DType dtype = floating(features_type(op, x, features_).dtype);
  const double epsilon =
      epsilon_.value_or(visit_floating(dtype, []<class T>(T) -> double { return std::numeric_limits<T>::epsilon(); }));
  const Tensor normalized =
      call(formula<over_root_mean_square>(op), {as_dtype(x, dtype), argument(epsilon, dtype)}, {x.shape(), dtype});
  return is_left_out(weight) ? normalized : normalized * weight;
}

BatchNorm::BatchNorm(std::int64_t features, const BatchNormOptions& options)
    : weight(add("weight", options.affine ? first_scale("BatchNorm", features, options.dtype) : left_out())),
      bias(add("bias", options.affine ? first_shift(features, options.dtype) : left_out())),
      running_mean(add("running_mean", Buffer(filled_vector("BatchNorm", features, 0, options.dtype)))),
      running_var(add("running_var", Buffer(ones(features, options.dtype)))),
      num_batches_tracked(add("num_batches_tracked", Buffer(zeros({}, DType::i64)))),
      epsilon_(checked_epsilon("BatchNorm", features, options.epsilon)),
      momentum_(options.momentum) {
  check_range("BatchNorm", "a momentum", options.momentum, 0, 1);
}

Tensor BatchNorm::operator()(const Tensor& x) const {
  const LayerScope scope("BatchNorm", *this);
  constexpr auto op = "BatchNorm";
  const Shape& shape = channels_shape(op, x, numel(running_mean.shape()));
  if (running_var.shape() != running_mean.shape() || !is_floating(running_mean.dtype()) ||
      !is_floating(running_var.dtype()) ||
      TensorType{num_batches_tracked.shape(), num_batches_tracked.dtype()} != TensorType{{}, DType::i64})
    fail(op, "expected two floating buffers of one shape and an i64 count, got others that were assigned to it");
  const DType dtype = promote(x.dtype(), running_mean.dtype());
  const Tensor real = as_dtype(x, dtype), epsilon = argument(epsilon_, dtype);
  // An empty batch, such as one rank's share of the last, has nothing to teach.
  if (!is_training() || numel(shape) == 0) {
    return scaled_and_shifted(
        call(formula<by_running_statistics>(op),
             {real, epsilon, as_dtype(running_mean, dtype), as_dtype(running_var, dtype)}, {shape, dtype}),
        weight, bias, true);
  }
  if (numel(removed(shape, 1)) < 2) {
    fail(op, "expected more than one value for each channel in training mode, got shape {}; see set_training", shape);
  }
  if (node_of(real).is_abstract) {
    fail(op,
         "expected one batch to learn from in training mode, got one for each example of vmap or turn of scan; call "
         "set_training(false), or use GroupNorm");
  }
  const bool are_wide = running_mean.dtype() == DType::f64 && running_var.dtype() == DType::f64;
  const Tensor largest =
      argument(are_wide ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max(), dtype);
  const Tensor fresh_mean = statistic_for<Statistic::mean>(running_mean, real, largest);
  const Tensor fresh_variance = statistic_for<Statistic::variance>(running_var, real, largest);
  BufferAccess::follow(running_mean, fresh_mean, momentum_);
  BufferAccess::follow(running_var, fresh_variance, momentum_);
  BufferAccess::follow(num_batches_tracked, fresh_mean, 1);
  const Tensors inputs = {real, epsilon, fresh_mean, fresh_variance};
  return scaled_and_shifted(call(formula<by_batch_statistics, batch_gradient>(op), inputs, {shape, dtype}), weight,
                            bias, true);
}

}  // namespace weft::nn

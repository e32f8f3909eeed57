#include "autodiff/checks/orders.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/reduction.hpp>

#include "autodiff/checks/probing.hpp"

namespace weft::detail {
namespace {

// Not 1, or a backward that ignores its cotangent would pass for a function of one output.
constexpr double cotangent_scale = 2;

Values values_of(const Tensors& tensors) {
  eval(tensors);
  Values values;
  for (const Tensor& tensor : tensors) {
    const Values part = tensor.to_vector<double>();
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

Tensors checked_of(Tensors inputs) {
  std::erase_if(inputs, [](const Tensor& input) { return !is_floating(input.dtype()); });
  return inputs;
}

Tensors gradients_of(const Tensor& total, const Tensors& inputs, const Tensor& scale) {
  if (!holds_value(scale)) return grad(total, checked_of(inputs));
  Tensors gradients = grad(total * scale, checked_of(inputs));
  for (Tensor& gradient : gradients) gradient /= cotangent_scale;
  return gradients;
}

Tensors shaped_like(const Tensors& tensors, std::span<const double> values) {
  Tensors shaped;
  for (const Tensor& tensor : tensors) {
    shaped.push_back(from_data(values.first(tensor.numel()), tensor.shape()));
    values = values.subspan(tensor.numel());
  }
  return shaped;
}

Tensor weighted_sum(const Tensors& tensors, const Tensors& weights) {
  Tensor total;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor part = sum(where(equal(weights[i], 0), 0, tensors[i] * weights[i]));
    total = i == 0 ? part : total + part;
  }
  return total;
}

void check_precision(const Tensor& output, const GradcheckOptions& options) {
  if (output.dtype() == DType::f32 && output.is_tracked() &&
      std::numeric_limits<float>::epsilon() > options.step * options.tolerance) {
    fail("gradcheck",
         "expected f to keep its f64 inputs in f64, or a step and a tolerance wide enough for f32, got f32");
  }
}

}  // namespace

Orders::Orders(const Function& f, const Tensors& inputs, const GradcheckOptions& options)
    : f_(f), order_(options.order), first_with_holes_(options.order) {
  for (const Tensor& input : inputs) {
    const bool is_checked = is_floating(type_of("gradcheck", input).dtype);
    inputs_.push_back(is_checked ? track(cast(input, DType::f64)) : input);
  }
  eval(inputs_);

  Tensors tensors = {run_function("gradcheck", f_, inputs_)};
  output_shape_ = tensors[0].shape();
  check_precision(tensors[0], options);
  const Values output = values_of(tensors);
  const Tensor scale = track(full({}, cotangent_scale, DType::f64));
  for (int k = 0; k < order_; ++k) {
    add_weights(tensors, k == 0 ? output : analytic_.back());
    const Tensor total = weighted_sum(tensors_.emplace_back(tensors), weight_tensors_[k]);
    if (k == 1) {
      const Values slopes = values_of({grad(total, {scale})[0] * cotangent_scale, total});
      cotangent_slopes_ = {slopes[0], slopes[1]};
      for (const double term : analytic_[0]) cotangent_slopes_.scale += std::isfinite(term) ? std::abs(term) : 0;
    }
    tensors = gradients_of(total, inputs_, k == 0 ? scale : Tensor());
    analytic_.push_back(values_of(tensors));
  }
  centre_ = values_at(inputs_);
  check_output(output, options);
}

double Orders::analytic_with(const Values& weights, int k, std::size_t input, std::int64_t element) const {
  const Tensor total = weighted_sum(tensors_[k], shaped_like(tensors_[k], weights));
  return grad(total, {inputs_[input]})[0].to_vector<double>()[element];
}

std::vector<Values> Orders::values_at(const Tensors& inputs) const {
  std::vector<Tensors> orders = {{run_function("gradcheck", f_, inputs)}};
  if (orders[0][0].shape() != output_shape_) {
    fail("gradcheck", "expected the same output shape at every call, got {} and {}", output_shape_,
         orders[0][0].shape());
  }
  Tensors all = orders[0];
  for (int k = 0; k + 1 < order_; ++k) {
    orders.push_back(gradients_of(weighted_sum(orders[k], weight_tensors_[k]), inputs, Tensor()));
    all.insert(all.end(), orders.back().begin(), orders.back().end());
  }
  eval(all);
  std::vector<Values> values(orders.size());
  std::ranges::transform(orders, values.begin(), values_of);
  return values;
}

void Orders::check_output(const Values& output, const GradcheckOptions& options) const {
  if (!output.empty() && std::ranges::none_of(output, [](double value) { return std::isfinite(value); })) {
    fail("gradcheck", "expected f to have a finite value, got {}", output[0]);
  }
  // An output that is 0 but for rounding may come out otherwise when it is evaluated along with its gradients.
  double allowed = 1e-13;
  for (const double value : output) {
    if (std::isfinite(value)) allowed = std::max(allowed, options.tolerance * std::abs(value));
  }
  for (std::size_t i = 0; i < output.size(); ++i) {
    if (std::abs(output[i] - centre_[0][i]) > allowed) {
      fail("gradcheck",
           "expected f to give the same values at every call (draw random numbers outside it), got {} and then {}",
           output[i], centre_[0][i]);
    }
  }
}

void Orders::add_weights(const Tensors& tensors, const Values& values) {
  Values weights = values.size() == 1 ? Values{1} : fixed_weights(std::ssize(values), weights_.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) continue;
    weights[i] = 0;
    first_with_holes_ = std::min(first_with_holes_, static_cast<int>(weights_.size()));
  }
  weight_tensors_.push_back(shaped_like(tensors, weights));
  weights_.push_back(std::move(weights));
}

}  // namespace weft::detail

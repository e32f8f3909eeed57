// The update rules. Each result is one Call, and the planner merges a parameter's Calls into one pass over it.
#include <cmath>
#include <utility>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/tape/rules.hpp"
#include "autodiff/training/optimizer.hpp"
#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

/// A result of the first input's type that is off the tape, so that it lets go of its inputs once evaluated.
template <Formula::Body Body, class... Rest>
Tensor off_tape(const char* name, const Tensor& first, const Rest&... rest) {
  return make_node(prim::Call{formula<Body>(name), Impl::automatic}, type_of(first), {first, rest...}, false);
}

Tensor add_scaled(const Tensors& in) { return in[0] + in[1] * in[2]; }

// One square that overflowed would freeze its parameter for good. Adam's step does not depend on a gradient's scale.
Tensor squarable(const Tensor& gradient) {
  const double limit = gradient.dtype() == DType::f32 ? 0x1p63 : 0x1p511;
  return clamp(gradient, constant(-limit, gradient.dtype()), constant(limit, gradient.dtype()));
}
Tensor blend(const Tensors& in) { return in[0] * in[1] + squarable(in[2]) * in[3]; }
Tensor blend_square(const Tensors& in) { return in[0] * in[1] + square(squarable(in[2])) * in[3]; }

Tensor adam_value(const Tensors& in) {
  const Tensor &value = in[0], &average = in[1], &average_square = in[2];
  const Tensor &decay = in[3], &step_size = in[4], &square_correction = in[5], &epsilon = in[6];
  // One subtraction: 1 - decay would round a small decay away. An infinite value, such as a mask, stays.
  return value -
         (step_size * average / (sqrt(average_square * square_correction) + epsilon) + decay * squarable(value));
}

Tensor over_root(const Tensors& in) { return squarable(in[0]) / (sqrt(in[1]) + in[2]); }
// Welford's update. On a steady gradient, the mean square minus the squared mean would be nothing but rounding.
Tensor blend_deviation(const Tensors& in) {
  const Tensor &variance = in[0], &alpha = in[1], &gradient = in[2], &rest = in[3], &average = in[4];
  return (variance + square(squarable(squarable(gradient) - average)) * rest) * alpha;
}

class SgdState final : public OptimizerState {
 public:
  SgdState(const Parameters& parameters, const SgdOptions& options)
      : OptimizerState("Sgd", parameters, options,
                       std::vector<std::string>(options.momentum == 0 ? 0 : 1, "momentum_buffer")),
        options_(options) {
    check_own_options(name);
  }

  StoredOptions own_options() override { return {{"momentum", &options_.momentum}, {"nesterov", &options_.nesterov}}; }
  void check_own_options(std::string_view op) const override {
    check_amount(op, "momentum", options_.momentum);
    if (options_.nesterov && options_.momentum == 0) fail(op, "expected momentum for nesterov, got 0");
  }

  std::vector<double> coefficients(const StepSettings& step) const override {
    return {step.weight_decay, options_.momentum, -step.learning_rate};
  }

  void update(const Update& update, Tensors& results) const override {
    const auto& [value, gradient, moments, numbers, decays] = update;
    Tensor direction = gradient;
    if (decays) direction = off_tape<add_scaled>("sgd", direction, value, numbers[weight_decay]);
    if (!moments.empty()) {
      const Tensor& velocity =
          results.emplace_back(off_tape<add_scaled>("sgd", direction, moments[0], numbers[momentum]));
      direction = options_.nesterov ? off_tape<add_scaled>("sgd", direction, velocity, numbers[momentum]) : velocity;
    }
    results.push_back(off_tape<add_scaled>("sgd", value, direction, numbers[minus_rate]));
  }

 private:
  enum Coefficient { weight_decay, momentum, minus_rate };
  SgdOptions options_;
};

class AdamState final : public OptimizerState {
 public:
  AdamState(const Parameters& parameters, const AdamOptions& options)
      : OptimizerState("Adam", parameters, options, {"exp_avg", "exp_avg_sq"}), options_(options) {
    check_own_options(name);
  }

  StoredOptions own_options() override {
    return {{"beta1", &options_.beta1}, {"beta2", &options_.beta2}, {"epsilon", &options_.epsilon}};
  }
  void check_own_options(std::string_view op) const override {
    for (const double beta : {options_.beta1, options_.beta2}) {
      if (!(beta >= 0 && beta < 1)) fail(op, "expected beta1 and beta2 of at least 0 and below 1, got {}", beta);
    }
    check_amount(op, "epsilon", options_.epsilon);
  }

  // Differences from 1 are taken here, in double: in f32, 1 - 0.999 is wrong in its fifth digit.
  std::vector<double> coefficients(const StepSettings& step) const override {
    const auto unbiased = [&](double beta) { return 1 / (1 - std::pow(beta, static_cast<double>(step.number))); };
    return {options_.beta1,
            1 - options_.beta1,
            options_.beta2,
            1 - options_.beta2,
            step.learning_rate * step.weight_decay,
            step.learning_rate * unbiased(options_.beta1),
            unbiased(options_.beta2),
            options_.epsilon};
  }

  void update(const Update& update, Tensors& results) const override {
    const auto& [value, gradient, moments, numbers, decays] = update;
    const Tensor average = off_tape<blend>("adam", moments[0], numbers[beta1], gradient, numbers[rest1]);
    const Tensor average_square = off_tape<blend_square>("adam", moments[1], numbers[beta2], gradient, numbers[rest2]);
    results.push_back(average);
    results.push_back(average_square);
    results.push_back(off_tape<adam_value>("adam", value, average, average_square, numbers[decay], numbers[step_size],
                                           numbers[square_correction], numbers[epsilon]));
  }

 private:
  enum Coefficient { beta1, rest1, beta2, rest2, decay, step_size, square_correction, epsilon };
  AdamOptions options_;
};

std::vector<std::string> rmsprop_moments(const RMSpropOptions& options) {
  std::vector<std::string> names = {"square_avg"};
  if (options.centered) names = {"grad_var", "grad_avg"};
  if (options.momentum != 0) names.emplace_back("momentum_buffer");
  return names;
}

class RMSpropState final : public OptimizerState {
 public:
  RMSpropState(const Parameters& parameters, const RMSpropOptions& options)
      : OptimizerState("RMSprop", parameters, options, rmsprop_moments(options)), options_(options) {
    check_own_options(name);
  }

  StoredOptions own_options() override {
    return {{"alpha", &options_.alpha}, {"epsilon", &options_.epsilon}, {"momentum", &options_.momentum}};
  }
  void check_own_options(std::string_view op) const override {
    check_range(op, "an alpha", options_.alpha, 0, 1);
    check_amount(op, "epsilon", options_.epsilon);
    check_amount(op, "momentum", options_.momentum);
  }

  std::vector<double> coefficients(const StepSettings& step) const override {
    return {step.weight_decay, options_.alpha,    1 - options_.alpha,
            options_.epsilon,  options_.momentum, -step.learning_rate};
  }

  void update(const Update& update, Tensors& results) const override {
    constexpr auto op = "rmsprop";
    const auto& [value, gradient, moments, numbers, decays] = update;
    Tensor direction = decays ? off_tape<add_scaled>(op, gradient, value, numbers[weight_decay]) : gradient;
    const Tensor spread = results.emplace_back(
        options_.centered
            ? off_tape<blend_deviation>(op, moments[0], numbers[alpha], direction, numbers[rest], moments[1])
            : off_tape<blend_square>(op, moments[0], numbers[alpha], direction, numbers[rest]));
    if (options_.centered) results.push_back(off_tape<blend>(op, moments[1], numbers[alpha], direction, numbers[rest]));
    direction = off_tape<over_root>(op, direction, spread, numbers[epsilon]);
    if (moments.size() > (options_.centered ? 2 : 1))
      direction = results.emplace_back(off_tape<add_scaled>(op, direction, moments.back(), numbers[momentum]));
    results.push_back(off_tape<add_scaled>(op, value, direction, numbers[minus_rate]));
  }

 private:
  enum Coefficient { weight_decay, alpha, rest, epsilon, momentum, minus_rate };
  RMSpropOptions options_;
};

// Inputs (the limit, gradients...). The gradients that most need clipping are those whose squares overflow, and the
// factor for them may underflow where its root does not.
Tensor root_of_clipping(const Tensors& inputs) {
  Tensor squares = zeros({}, DType::f64);
  Tensors lengths;
  for (const Tensor& gradient : std::span(inputs).subspan(1)) {
    if (gradient.dtype() == DType::f64) {
      lengths.push_back(norm(gradient));
    } else {
      squares += sum(square(cast(gradient, DType::f64)));
    }
  }
  lengths.push_back(sqrt(squares));
  const Tensor length = lengths.size() == 1 ? lengths[0] : norm(stack(lengths));
  return where(length <= inputs[0], 1, sqrt(inputs[0]) / sqrt(length));
}

Tensor scaled_twice(const Tensors& in) {
  const Tensor factor = as_dtype(in[1], in[0].dtype());
  return in[0] * factor * factor;
}

}  // namespace

Sgd::Sgd(const Parameters& parameters, const SgdOptions& options)
    : Optimizer(std::make_shared<SgdState>(parameters, options)) {}

Adam::Adam(const Parameters& parameters, const AdamOptions& options)
    : Optimizer(std::make_shared<AdamState>(parameters, options)) {}

RMSprop::RMSprop(const Parameters& parameters, const RMSpropOptions& options)
    : Optimizer(std::make_shared<RMSpropState>(parameters, options)) {}

Tensors clip_by_norm(const Tensors& gradients, double max_norm) {
  constexpr auto op = "clip_by_norm";
  const OpScope scope(op);
  if (!(max_norm >= 0)) fail(op, "expected a norm of at least 0, got {}", max_norm);
  Tensors inputs = {argument(max_norm, DType::f64)};
  for (const Tensor& gradient : gradients) {
    if (!is_floating(type_of(op, gradient).dtype)) fail(op, "expected floating gradients, got {}", gradient.dtype());
    if (!is_absent(gradient)) inputs.push_back(gradient);
  }
  const Tensor root = call(formula<root_of_clipping>(op), std::move(inputs), {{}, DType::f64});
  Tensors clipped = gradients;
  for (Tensor& gradient : clipped) {
    if (!is_absent(gradient)) gradient = call(formula<scaled_twice>(op), {gradient, root}, type_of(gradient));
  }
  return clipped;
}

}  // namespace weft

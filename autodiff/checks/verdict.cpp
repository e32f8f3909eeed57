#include "autodiff/checks/verdict.hpp"

#include <cfloat>
#include <cmath>

#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/checks/probing.hpp"
#include "autodiff/training/parameter.hpp"
#include "core/scoped.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

/// A difference may be this many times the largest rounding error that the better side has.
constexpr double noise_margin = 8;
/// Terms as large as a gradient's largest may have cancelled in any of its elements, and leave this many roundings.
constexpr double gradient_roundings = 16;
/// A gradient this small in f64, beside the largest, is 0 but for rounding, as a bias's before a norm is.
constexpr double cancelled_share = 1e-12;

// An error that is small beside its own value says nothing of other elements, and one above `most` is from a kink.
double cancellation_noise(const Tensor& x, const Tensor& exact, double relative, double most) {
  const std::vector<double> a = x.to_vector<double>(), b = exact.to_vector<double>();
  double noise = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double error = std::abs(a[i] - b[i]);
    if (noise_margin * error > relative * std::abs(b[i]) && error <= most) noise = std::max(noise, error);
  }
  return noise;
}

double largest_size_in(const Tensors& tensors) {
  double largest = 0;
  for (const Tensor& tensor : tensors) {
    if (!holds_value(tensor) || !is_floating(tensor.dtype())) continue;
    for (const double value : tensor.to_vector<double>())
      largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  }
  return largest;
}

struct Judge {
  const Tolerance& tolerance;
  First first_is;
  /// Of any element of an output or a gradient. Noise beyond the tolerance of that is no rounding.
  double largest_size;

  Comparison::Result operator()(std::string name, int input, const Tensor& first, const Tensor& second,
                                const Tensor& exact, double gradient_size) const {
    const double relative = tolerance.relative.value_or(default_tolerance(first.dtype(), second.dtype()));
    const bool has_exact = holds_value(exact) && exact.shape() == first.shape() && exact.shape() == second.shape();
    const double size = typical_size(first);
    const bool has_cancelled = (has_exact ? typical_size(exact) : size) < cancelled_share * gradient_size;
    double absolute = relative * (has_cancelled ? gradient_size : size);
    if (input >= 0 && !tolerance.relative) {
      const double epsilon = first.dtype() == DType::f32 ? FLT_EPSILON : DBL_EPSILON;
      absolute += gradient_roundings * epsilon * largest_size_in({first});
    }
    if (has_exact && !tolerance.relative) {
      const auto noise_in = [&](const Tensor& x) {
        return cancellation_noise(x, exact, relative, relative * largest_size);
      };
      absolute += noise_margin *
                  (first_is == First::composition ? noise_in(first) : std::min(noise_in(first), noise_in(second)));
    }
    Comparison::Result result = {std::move(name), input,
                                 closeness(second, first, {relative, tolerance.absolute.value_or(absolute)})};
    if (!has_exact) return result;
    if (first_is == First::composition && closeness(second, exact, {relative, tolerance.absolute.value_or(absolute)}))
      result.closeness.ok = true;
    result.first_error = closeness(first, exact, {0, 0}).largest_error;
    result.second_error = closeness(second, exact, {0, 0}).largest_error;
    if (exact.numel() > 0) result.exact = exact.to_vector<double>()[result.closeness.element];
    return result;
  }
};

double largest_typical_size(const Tensors& tensors) {
  double largest = 0;
  for (const Tensor& tensor : tensors) largest = std::max(largest, holds_value(tensor) ? typical_size(tensor) : 0);
  return largest;
}

}  // namespace

Tensor fixed_cotangent(const Tensor& output, std::uint64_t key) {
  std::vector<double> weights = fixed_weights(output.numel(), key);
  for (double& weight : weights) weight = static_cast<float>(weight);
  return from_doubles(weights, output.shape(), floating(output.dtype()));
}

Tensors with_floats_as(DType dtype, Tensors inputs) {
  for (Tensor& input : inputs) {
    if (is_floating(input.dtype())) input = as_dtype(input, dtype);
  }
  return inputs;
}

Outcome outcome_of(const MultiFunction& f, const Tensors& inputs, bool backward, std::optional<std::size_t> only) {
  eval(inputs);
  Tensors arguments = inputs, leaves;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_floating(inputs[i].dtype()))
      arguments[i] = only.value_or(i) == i ? leaves.emplace_back(track(inputs[i])) : detach(inputs[i]);
  }
  Outcome outcome = {f(arguments), {}};
  Tensors all = outcome.outputs;
  if (backward && !leaves.empty()) {
    Tensor total = zeros({});
    for (std::size_t i = 0; i < outcome.outputs.size(); ++i)
      total += sum(outcome.outputs[i] * fixed_cotangent(outcome.outputs[i], i));
    const Tensors gradients = grad(total, leaves);
    all.insert(all.end(), gradients.begin(), gradients.end());
    auto next = gradients.begin();
    for (const Tensor& argument : arguments) outcome.gradients.push_back(argument.is_tracked() ? *next++ : Tensor());
  }
  eval(all);
  return outcome;
}

std::optional<Outcome> exact_outcome_of(const MultiFunction& f, const Tensors& inputs, bool backward) try {
  const BackendScope use(Backend::cpu);
  const Scoped composed(composes_every_call, true);
  Outcome outcome = outcome_of(f, with_floats_as(DType::f64, inputs), backward);
  if (std::ranges::count(outcome.outputs, DType::f32, &Tensor::dtype) > 0) return {};
  return outcome;
} catch (const std::exception&) {
  return {};
}

std::vector<Comparison::Result> judged(const Outcome& first, const Outcome& second, const std::optional<Outcome>& exact,
                                       const Tolerance& tolerance, First first_is) {
  const double gradient_size = largest_typical_size(first.gradients);
  const Judge judge = {tolerance, first_is, std::max(largest_size_in(first.outputs), largest_size_in(first.gradients))};
  std::vector<Comparison::Result> results;
  for (std::size_t i = 0; i < first.outputs.size(); ++i) {
    results.push_back(judge(first.outputs.size() == 1 ? "output" : fmt::format("output {}", i), -1, first.outputs[i],
                            second.outputs[i], exact ? exact->outputs[i] : Tensor(), 0));
  }
  for (std::size_t i = 0; i < second.gradients.size(); ++i) {
    if (!holds_value(second.gradients[i])) continue;
    results.push_back(judge(fmt::format("gradient {}", i), static_cast<int>(i), first.gradients[i], second.gradients[i],
                            exact ? exact->gradients[i] : Tensor(), gradient_size));
  }
  return results;
}

const Comparison::Result* first_mismatch(const std::vector<Comparison::Result>& results) {
  const auto found = std::ranges::find_if(results, [](const Comparison::Result& result) { return !result.closeness; });
  return found != results.end() ? &*found : nullptr;
}

std::string mismatch_text(const Comparison::Result& result, std::string_view first, std::string_view second) {
  const Closeness& found = result.closeness;
  return fmt::format("{} differs in {} of {} elements; worst at {}: {} {:.9g}, {} {:.9g}{} (allowed {:.2g})",
                     result.name, found.mismatches, found.elements, found.coordinates, first, found.expected, second,
                     found.actual, result.exact ? fmt::format(", in f64 {:.9g}", *result.exact) : "", found.allowed);
}

}  // namespace weft::detail

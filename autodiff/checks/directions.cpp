#include "autodiff/checks/directions.hpp"

#include <cmath>

#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/checks/orders.hpp"
#include "autodiff/checks/probing.hpp"
#include "autodiff/checks/verdict.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

// Each element moves in proportion to its size, so none crosses 0, where many functions end or have a kink.
Values directions_for(const Tensor& x, std::int64_t count, std::uint64_t key) {
  const std::span<const double> values = x.data<double>();
  const double typical = typical_size(x), at_zero = typical > 0 ? typical : 1;
  Values directions = fixed_weights(count * x.numel(), key);
  for (std::size_t i = 0; i < directions.size(); ++i) {
    const double value = values[i % values.size()];
    directions[i] *= !std::isfinite(value) ? 0 : value == 0 ? at_zero : std::abs(value);
  }
  return directions;
}

/// `directions` has a matrix [count, elements] for each input that moves, and else nothing.
GradcheckReport check_along(const Function& f, const Tensors& inputs, const Tensors& directions,
                            const GradcheckOptions& options) {
  Tensors distances;
  for (const Tensor& matrix : directions)
    distances.push_back(zeros({1, holds_value(matrix) ? matrix.size(0) : 0}, DType::f64));
  Tensor weights;
  const auto moved = [&](const Tensors& t) {
    Tensors arguments = inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& x = inputs[i];
      if (holds_value(directions[i])) {
        arguments[i] = where(is_finite(x), x + reshape(matmul(t[i], directions[i]), x.shape()), x);
      } else if (is_floating(x.dtype())) {
        arguments[i] = track(x);  // f may differentiate it.
      }
    }
    const Tensor output = run_function("gradcheck", f, arguments);
    // Summed here, since the rounding errors of a million outputs cancel, and their sizes would only add up.
    if (!holds_value(weights)) {
      weights = where(is_finite(output), fixed_cotangent(output, 0), 0);
      eval({weights});
    }
    return output.numel() == 1 || output.shape() != weights.shape()
               ? output
               : sum(where(equal(weights, 0), 0, output * weights));
  };
  return check_each_element(moved, distances, options, Moves::directions);
}

/// The element of one input at which halving ends, if it always keeps the half where the first derivative is further
/// off.
std::int64_t suspect_in(const Orders& orders, std::size_t input, std::span<const double> direction, double step) {
  std::int64_t first_position = 0;
  for (const Tensor& x : std::span(orders.inputs()).first(input))
    first_position += is_floating(x.dtype()) ? x.numel() : 0;
  const auto error_in = [&](std::int64_t begin, std::int64_t end) {
    const auto output_at = [&](double distance) {
      Tensors inputs = orders.inputs();
      Values moved = inputs[input].to_vector<double>();
      for (std::int64_t i = begin; i < end; ++i) moved[i] += distance * direction[i];
      inputs[input] = track(from_data(moved, inputs[input].shape()));
      return std::move(orders.values_at(inputs)[0]);
    };
    const Values high = output_at(step), low = output_at(-step), &weights = orders.weights(0);
    double error = 0;
    for (std::size_t i = 0; i < weights.size(); ++i)
      error += weights[i] == 0 ? 0 : weights[i] * (high[i] - low[i]) / (2 * step);
    for (std::int64_t i = begin; i < end; ++i)
      error -= direction[i] == 0 ? 0 : direction[i] * orders.analytic(0)[first_position + i];
    return std::isnan(error) ? HUGE_VAL : std::abs(error);
  };
  std::int64_t begin = 0, end = std::ssize(direction);
  while (end - begin > 1) {
    const std::int64_t middle = begin + (end - begin) / 2;
    (error_in(begin, middle) >= error_in(middle, end) ? end : begin) = middle;
  }
  return begin;
}

}  // namespace

GradcheckReport check_along_directions(const Function& f, const Tensors& given, const GradcheckOptions& options) {
  constexpr std::uint64_t first_key = 16;  // Past those of the orders' weights.
  Tensors inputs = with_floats_as(DType::f64, given), directions(given.size());
  std::ranges::transform(inputs, inputs.begin(), detach);
  eval(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_floating(inputs[i].dtype()) || inputs[i].numel() == 0) continue;
    directions[i] = from_data(directions_for(inputs[i], options.directions, first_key + i),
                              {options.directions, inputs[i].numel()});
  }
  GradcheckReport report = check_along(f, inputs, directions, options);
  const std::int64_t direction = std::exchange(report.element, -1);
  if (report.worst_error <= options.tolerance || report.input < 0) return report;

  const std::int64_t count = inputs[report.input].numel();
  const std::int64_t suspect =
      suspect_in(Orders(f, inputs, {1, options.step, options.tolerance}), report.input,
                 directions[report.input].data<double>().subspan(direction * count, count), options.step);
  Tensors one_element(inputs.size());
  one_element[report.input] = reshape(as_dtype(equal(arange(count), suspect), DType::f64), {1, count});
  if (const GradcheckReport exact = check_along(f, inputs, one_element, options);
      exact.worst_error > options.tolerance) {
    report.worst_error = exact.worst_error;
    report.element = suspect;
    report.analytic = exact.analytic;
    report.numeric = exact.numeric;
  }
  return report;
}

}  // namespace weft::detail

// gradcheck's entry points: of a function or of a model, by elements or by directions, and with kernels that lack f64.
#include <cmath>
#include <ostream>

#include <weft/creation.hpp>
#include <weft/profile.hpp>
#include <weft/reduction.hpp>

#include "autodiff/checks/directions.hpp"
#include "autodiff/checks/probing.hpp"
#include "autodiff/checks/verdict.hpp"
#include "autodiff/custom/launch.hpp"
#include "autodiff/training/parameter.hpp"
#include "core/scoped.hpp"

namespace weft {
namespace {

using namespace detail;

void check_arguments(const Tensors& inputs, const GradcheckOptions& options) {
  constexpr auto op = "gradcheck";
  constexpr int max_order = 4, most_directions = 1024;
  if (options.order < 1 || options.order > max_order) {
    fail(op, "expected an order from 1 to {}, got {}", max_order, options.order);
  }
  if (!std::isnormal(options.step) || options.step < 0)
    fail(op, "expected a finite step above 0, got {}", options.step);
  if (!std::isnormal(options.tolerance) || options.tolerance < 0) {
    fail(op, "expected a finite tolerance above 0, got {}", options.tolerance);
  }
  check_range(op, "directions", options.directions, 0, most_directions);
  if (std::ranges::count_if(inputs, [](const Tensor& input) { return is_floating(type_of(op, input).dtype); }) == 0)
    fail(op, "expected at least one floating input, got none");
}

// The compositions have passed in their kernels' place, so the kernels are right if they agree with those.
void check_kernels_in_f32(const Function& f, const Tensors& given, Scrutiny& scrutiny, GradcheckReport& report) {
  const MultiFunction run = [&](const Tensors& inputs) { return Tensors{run_function("gradcheck", f, inputs)}; };
  const Tensors inputs = with_floats_as(DType::f32, given);
  scrutiny.skips = Scrutiny::Skips::all;
  const Outcome composed = outcome_of(run, inputs, true);
  scrutiny.skips = Scrutiny::Skips::those_that_lack_the_dtype;
  const auto results =
      judged(composed, outcome_of(run, inputs, true), exact_outcome_of(run, inputs, true), {}, First::composition);
  const Comparison::Result* mismatch = first_mismatch(results);
  if (mismatch == nullptr) return;
  report.ok = false;
  if (mismatch->input >= 0) {
    report.input = mismatch->input;
    report.element = mismatch->closeness.element;
    report.coordinates = mismatch->closeness.coordinates;
    report.analytic = mismatch->closeness.actual;
    report.numeric = mismatch->exact.value_or(mismatch->closeness.expected);
    report.worst_error =
        std::abs(report.analytic - report.numeric) / std::max(std::abs(report.analytic), std::abs(report.numeric));
  }
  report.obstacle = "a kernel that lacks f64 disagrees with its composition in f32: " +
                    mismatch_text(*mismatch, "composed", "kernel");
}

}  // namespace

GradcheckReport gradcheck(const Function& f, const Tensors& inputs, const GradcheckOptions& options) {
  check_arguments(inputs, options);
  const FindNanScope probes_leave_the_domain(false);
  const NoGradScope taping(false);
  const PrecisionScope unrounded(Precision::f32);
  Scrutiny scrutiny;
  const auto run = [&](Scrutiny::Skips skips) {
    scrutiny.skips = skips;
    return options.directions > 0 ? check_along_directions(f, inputs, options) : check_each_element(f, inputs, options);
  };
  GradcheckReport report = [&] {
    try {
      return run(Scrutiny::Skips::those_that_lack_the_dtype);
    } catch (const WrongDType& error) {
      if (!scrutiny.has_run_unstated_kernel)
        fail("gradcheck", "expected f to take f64 inputs, got \"{}\"", error.what());
    }
    return run(Scrutiny::Skips::also_those_that_state_none);
  }();
  if (report.input >= 0 && report.element >= 0 && report.element < inputs[report.input].numel())
    report.coordinates = coordinates_of(report.element, inputs[report.input].shape());
  if (report.ok && scrutiny.has_skipped_kernel) check_kernels_in_f32(f, inputs, scrutiny, report);
  return report;
}

GradcheckReport gradcheck(const std::function<Tensor()>& loss, const Parameters& parameters,
                          const GradcheckOptions& options) {
  constexpr auto op = "gradcheck";
  check_function(op, loss);
  check_distinct(op, parameters);
  const Tensor draws = random_state();
  bool is_first_call = true;
  const auto f = [&](const Tensors& values) {
    StandIns stand_ins;
    for (std::size_t i = 0; i < values.size(); ++i) stand_ins[ParameterAccess::identity(parameters[i])] = values[i];
    const Scoped scope(parameter_stand_ins, &stand_ins);
    set_random_state(draws);
    Tensor value = run_function(op, [&](const Tensors&) { return loss(); }, {});
    // A loss that was built before would pass, with gradients of 0.
    if (std::exchange(is_first_call, false)) gradients_of(op, sum(value), parameters);
    return value;
  };
  return gradcheck(f, leaves_of(parameters), options);
}

GradcheckReport gradcheck(const std::function<Tensor()>& loss, const nn::NamedParameters& parameters,
                          const GradcheckOptions& options) {
  Parameters plain;
  for (const auto& [name, parameter] : parameters) plain.push_back(parameter);
  GradcheckReport report = gradcheck(loss, plain, options);
  if (report.input >= 0) report.name = parameters[report.input].first;
  return report;
}

std::ostream& operator<<(std::ostream& out, const GradcheckReport& report) {
  std::string text =
      fmt::format("gradcheck {}: {} checked, {} at kinks", report.ok ? "ok" : "FAILED", report.checked, report.kinks);
  if (report.kinks > 0) text += fmt::format(" ({} of them checked nearby)", report.checked_nearby);
  if (!report.obstacle.empty()) text += "; " + report.obstacle;
  if (report.checked + report.checked_nearby > 0 || report.worst_error > 0) {
    const std::string input = report.name.empty() ? fmt::format("input {}", report.input) : report.name;
    const std::string place = report.input < 0     ? "along the cotangent"
                              : report.element < 0 ? "along a direction in " + input
                                                   : fmt::format("at {}, element {}", input, report.element);
    text += fmt::format("; worst error {:.3g} {}: analytic {:.10g}, numeric {:.10g}", report.worst_error, place,
                        report.analytic, report.numeric);
    if (!report.coordinates.empty()) text += fmt::format(", at {}", report.coordinates);
  }
  return out << text;
}

}  // namespace weft

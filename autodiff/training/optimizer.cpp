#include "autodiff/training/optimizer.hpp"

#include <map>
#include <tuple>

#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/training/parameter.hpp"
#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

double scheduled_factor(const OptimizerState& state) {
  const double factor = state.schedule ? state.schedule(state.steps) : 1;
  check_amount("schedule", "factor", factor);
  return factor;
}

GroupOptions& checked_group(std::string_view op, OptimizerState& state, int group) {
  check_range(op, "a group", group, 0, static_cast<double>(state.groups.size() - 1));
  return state.groups[group];
}

Tensors with_loss(std::string_view op, const Tensor& loss, Tensors also) {
  for (const Tensor& tensor : also) node_of(op, tensor);
  also.push_back(loss);
  return also;
}

Tensors plus_accumulated(const OptimizerState& state, Tensors gradients) {
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = as_dtype(gradients[i], state.parameters[i].dtype());
    if (!state.accumulated.empty()) gradients[i] += state.accumulated[i];
  }
  return gradients;
}

Tensor zero_if_all_finite(const Tensors& gradients) {
  Tensor total = zeros({});
  for (const Tensor& gradient : gradients) total += as_dtype(sum(gradient * 0), DType::f32);
  return total;
}

/// For each of the `moved` parameters, its next moments and its next value.
Tensors next_values(const OptimizerState& state, const std::vector<std::size_t>& moved, const Tensors& gradients) {
  const double factor = scheduled_factor(state);
  std::map<std::tuple<int, std::int64_t, DType>, Tensors> shared;
  Tensors results;
  results.reserve(moved.size() * (state.moment_names.size() + 1) + 2);
  for (const std::size_t i : moved) {
    const auto& [group, moments, missed_steps] = state.records[i];
    const Tensor value = state.parameters[i];
    const StepSettings settings = {factor * state.groups[group].learning_rate.value_or(state.learning_rate),
                                   state.groups[group].weight_decay.value_or(state.weight_decay),
                                   state.steps - missed_steps + 1};
    Tensors& coefficients = shared[{group, missed_steps, value.dtype()}];
    if (coefficients.empty()) {
      for (const double number : state.coefficients(settings)) coefficients.push_back(argument(number, value.dtype()));
    }
    state.update({value, gradients[i], moments, coefficients, settings.weight_decay != 0}, results);
  }
  return results;
}

std::vector<std::size_t> unfrozen(const OptimizerState& state) {
  std::vector<std::size_t> moved;
  for (std::size_t i = 0; i < state.parameters.size(); ++i) {
    if (!state.parameters[i].is_frozen()) moved.push_back(i);
  }
  return moved;
}

/// All that a step evaluates: next_values, `outputs`, and last, if it matters, whether the gradients are finite.
Tensors step_graph(const OptimizerState& state, const std::vector<std::size_t>& moved, const Tensors& gradients,
                   const Tensors& outputs) {
  const OpScope scope(state.name);
  Tensors results = next_values(state, moved, gradients);
  results.insert(results.end(), outputs.begin(), outputs.end());
  if (state.skips_non_finite) {
    Tensors used;
    for (const std::size_t i : moved) used.push_back(gradients[i]);
    results.push_back(call(formula<zero_if_all_finite>("skip_non_finite"), std::move(used), {}));
  }
  return results;
}

Tensors graph_of_step(const char* op, const OptimizerState& state, const Tensor& loss, const Tensors& also) {
  return step_graph(state, unfrozen(state), plus_accumulated(state, gradients_of(op, loss, state.parameters)),
                    with_loss(op, loss, also));
}

/// Evaluates the next values and moments together with `outputs`, and only then stores them.
void advance(OptimizerState& state, const Tensors& gradients, const Tensors& outputs) {
  const std::vector<std::size_t> moved = unfrozen(state);
  Tensors results = step_graph(state, moved, gradients, outputs);
  eval(results);
  const bool is_skipped = state.skips_non_finite && results.back().item() != 0;

  state.accumulated.clear();
  ++(is_skipped ? state.skipped_steps : state.steps);
  if (is_skipped) return;
  for (OptimizerState::Record& record : state.records) ++record.missed_steps;
  auto result = results.begin();
  for (const std::size_t i : moved) {
    for (Tensor& moment : state.records[i].moments) moment = std::move(*result++);
    state.parameters[i].assign(*result++);
    --state.records[i].missed_steps;
  }
}

}  // namespace

void OptimizerState::add_group(const char* op, Parameters added, const GroupOptions& options) {
  check_amount(op, "learning rate", options.learning_rate.value_or(learning_rate));
  check_amount(op, "weight decay", options.weight_decay.value_or(weight_decay));
  check_distinct(op, added);
  added.insert(added.begin(), parameters.begin(), parameters.end());
  check_distinct(op, added);
  parameters = std::move(added);
  for (const Parameter& parameter : std::span(parameters).subspan(records.size())) {
    const Tensor zero = zeros(parameter.shape(), parameter.dtype());
    records.push_back({static_cast<int>(groups.size()), Tensors(moment_names.size(), zero), steps});
    if (!accumulated.empty()) accumulated.push_back(zero);
  }
  groups.push_back(options);
  first_rates.push_back(options.learning_rate);
}

Optimizer::Optimizer(std::shared_ptr<OptimizerState> state) : state_(std::move(state)) {}
Optimizer::~Optimizer() = default;

void Optimizer::step(const Tensor& loss, const Tensors& also) {
  const Tensors gradients = gradients_of("step", loss, state_->parameters);
  advance(*state_, plus_accumulated(*state_, gradients), with_loss("step", loss, also));
}

std::string explain(const Optimizer& optimizer, const Tensor& loss, const Tensors& also) {
  return explain(graph_of_step("explain", *optimizer.state_, loss, also));
}

std::string to_dot(const Optimizer& optimizer, const Tensor& loss, const Tensors& also) {
  return to_dot(graph_of_step("to_dot", *optimizer.state_, loss, also));
}

void Optimizer::apply(const Tensors& gradients) {
  constexpr auto op = "apply";
  const Parameters& parameters = state_->parameters;
  if (gradients.size() != parameters.size()) {
    fail(op, "expected a gradient for each of {} parameters, got {}", parameters.size(), gradients.size());
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Shape& shape = type_of(op, gradients[i]).shape;
    if (shape != parameters[i].shape())
      fail(op, "expected gradient {} of shape {}, got {}", i, parameters[i].shape(), shape);
  }
  advance(*state_, plus_accumulated(*state_, gradients), {});
}

void Optimizer::accumulate(const Tensor& loss, const Tensors& also) {
  Tensors totals = plus_accumulated(*state_, gradients_of("accumulate", loss, state_->parameters));
  Tensors outputs = with_loss("accumulate", loss, also);
  for (std::size_t i = 0; i < totals.size(); ++i)
    totals[i] = state_->parameters[i].is_frozen() ? zeros_like(totals[i]) : outputs.emplace_back(detach(totals[i]));
  eval(outputs);
  state_->accumulated = std::move(totals);
}

void Optimizer::step() {
  if (state_->accumulated.empty()) fail("step", "expected a loss or accumulated gradients, got neither");
  advance(*state_, Tensors(state_->accumulated), {});
}

Tensors Optimizer::take_gradients() {
  if (state_->accumulated.empty()) fail("take_gradients", "expected accumulated gradients, got none");
  return std::exchange(state_->accumulated, {});
}

int Optimizer::add_group(const Parameters& parameters, const GroupOptions& options) {
  state_->add_group("add_group", parameters, options);
  return static_cast<int>(state_->groups.size()) - 1;
}

Parameters Optimizer::parameters() const { return state_->parameters; }

void Optimizer::set_learning_rate(double rate) {
  check_amount("set_learning_rate", "learning rate", rate);
  state_->learning_rate = rate;
}

void Optimizer::set_group_learning_rate(int group, double rate) {
  check_amount("set_group_learning_rate", "learning rate", rate);
  checked_group("set_group_learning_rate", *state_, group).learning_rate = rate;
}

void Optimizer::set_schedule(RateSchedule schedule) { state_->schedule = std::move(schedule); }

double Optimizer::learning_rate(int group) const {
  return checked_group("learning_rate", *state_, group).learning_rate.value_or(state_->learning_rate);
}

double Optimizer::scheduled_learning_rate(int group) const { return learning_rate(group) * scheduled_factor(*state_); }

std::int64_t Optimizer::steps() const { return state_->steps; }
std::int64_t Optimizer::skipped_steps() const { return state_->skipped_steps; }

}  // namespace weft

#include "autodiff/training/optimizer.hpp"

#include <map>
#include <tuple>

#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/layers/buffer.hpp"
#include "autodiff/tape/rules.hpp"
#include "autodiff/training/parameter.hpp"
#include "autodiff/training/replacement.hpp"
#include "core/graph/release.hpp"
#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

double scheduled_factor(const OptimizerState& state) {
  if (state.awaits_schedule) {
    fail(state.name,
         "expected the schedule that the loaded state was trained with, got none; call set_schedule, with {{}} to go "
         "on without one");
  }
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
    const bool has_total = !state.accumulated.empty() && !is_absent(state.accumulated[i]);
    if (is_absent(gradients[i])) {
      if (has_total) gradients[i] = state.accumulated[i];
      continue;
    }
    gradients[i] = as_dtype(gradients[i], state.parameters[i].dtype());
    if (has_total) gradients[i] += state.accumulated[i];
  }
  return gradients;
}

Tensor zero_if_all_finite(const Tensors& gradients) {
  Tensor total = zeros({});
  for (const Tensor& gradient : gradients) total += as_dtype(sum(gradient * 0), DType::f32);
  return total;
}

/// The parameters that a step moves, and their gradients.
struct Moved {
  std::vector<std::size_t> places;
  Tensors gradients;

  Moved(const OptimizerState& state, const Tensors& all) {
    places.reserve(all.size());
    gradients.reserve(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (is_absent(all[i]) || state.parameters[i].is_frozen()) continue;
      places.push_back(i);
      gradients.push_back(all[i]);
    }
  }
};

/// For each of the `moved` parameters, its next moments and its next value.
Tensors next_values(const OptimizerState& state, const std::vector<std::size_t>& moved, const Tensors& gradients) {
  const double factor = scheduled_factor(state);
  std::map<std::tuple<int, std::int64_t, DType>, Tensors> shared;
  Tensors results;
  results.reserve(moved.size() * (state.moment_names.size() + 1) + 2);
  auto gradient = gradients.begin();
  for (const std::size_t i : moved) {
    const auto& [group, moments, missed_steps] = state.records[i];
    const Tensor value = ParameterAccess::leaf(state.parameters[i]);
    const StepSettings settings = {factor * state.groups[group].learning_rate.value_or(state.common.learning_rate),
                                   state.groups[group].weight_decay.value_or(state.common.weight_decay),
                                   state.steps - missed_steps + 1};
    Tensors& coefficients = shared[{group, missed_steps, value.dtype()}];
    if (coefficients.empty()) {
      for (const double number : state.coefficients(settings)) coefficients.push_back(argument(number, value.dtype()));
    }
    state.update({value, *gradient++, moments, coefficients, settings.weight_decay != 0}, results);
  }
  return results;
}

/// All that a step evaluates: next_values, `outputs`, and last, if it matters, whether the gradients are finite.
Tensors step_graph(const OptimizerState& state, const Moved& moved, const Tensors& outputs) {
  const OpScope scope(state.name);
  const Scoped short_lived(is_evaluating, true);
  Tensors results = state.common.clip_norm == unclipped
                        ? next_values(state, moved.places, moved.gradients)
                        : next_values(state, moved.places, clip_by_norm(moved.gradients, state.common.clip_norm));
  results.insert(results.end(), outputs.begin(), outputs.end());
  if (state.common.skips_non_finite)
    results.push_back(call(formula<zero_if_all_finite>("skip_non_finite"), moved.gradients, {}));
  return results;
}

Tensors graph_of_step(const char* op, const OptimizerState& state, const Tensor& loss, const Tensors& also) {
  return step_graph(state, {state, plus_accumulated(state, gradients_of(op, loss, state.parameters))},
                    with_loss(op, loss, also));
}

void hold_back_statistics(OptimizerState& state, const Tensors& results) {
  for (Tensor& statistic : statistics_behind(results)) {
    node_of(statistic).standing = Standing::undecided;
    state.undecided_statistics.push_back(std::move(statistic));
  }
}

void note_outputs(OptimizerState& state, const Tensors& outputs) {
  std::erase_if(state.outputs, std::mem_fn(&std::weak_ptr<const Node>::expired));
  for (const Tensor& output : outputs) state.outputs.push_back(TensorAccess::weak(output));
}

/// A loss that the user has kept would otherwise hold its step's weights and batch.
void release_last_tapes(OptimizerState& state) {
  for (const std::weak_ptr<const Node>& output : state.last_outputs) {
    if (auto node = output.lock()) release_old_tape(TensorAccess::wrap(std::move(node)));
  }
  state.last_outputs.swap(state.outputs);
  state.outputs.clear();
}

/// Initial weights and moments are evaluated by themselves, so that the first step has the plan of all later ones.
void evaluate_starts(const OptimizerState& state, const Moved& moved) {
  Tensors starts = state.steps == 0 ? leaves_of(state.parameters) : Tensors();
  for (const std::size_t i : moved.places) {
    for (const Tensor& moment : state.records[i].moments) {
      if (!moment.is_evaluated()) starts.push_back(moment);
    }
  }
  eval(starts);
}

/// Evaluates the next values and moments together with `outputs`, and only then stores them.
void advance(OptimizerState& state, const Tensors& gradients, const Tensors& outputs) {
  check_not_replaced(state.name, state.parameters, state.made_at, gradients, outputs);
  const Moved moved(state, gradients);
  evaluate_starts(state, moved);
  Tensors results = step_graph(state, moved, outputs);
  eval(results);
  const bool is_skipped = state.common.skips_non_finite && results.back().item() != 0;
  if (is_skipped) hold_back_statistics(state, outputs.empty() ? gradients : outputs);
  state.decide_statistics(is_skipped ? Standing::withdrawn : Standing::counts);
  note_outputs(state, outputs);

  state.accumulated.clear();
  ++(is_skipped ? state.skipped_steps : state.steps);
  if (is_skipped) return;
  for (OptimizerState::Record& record : state.records) ++record.missed_steps;
  auto result = results.begin();
  for (const std::size_t i : moved.places) {
    for (Tensor& moment : state.records[i].moments) {
      moment = std::move(*result++);
      node_of(moment).result->is_state.store(true, std::memory_order_relaxed);
    }
    state.parameters[i].assign(*result++);
    --state.records[i].missed_steps;
  }
  release_last_tapes(state);
}

}  // namespace

void CommonOptions::check(std::string_view op) const {
  check_amount(op, "learning rate", learning_rate);
  check_amount(op, "weight decay", weight_decay);
  if (!(clip_norm > 0)) fail(op, "expected a clip_norm above 0, got {}", clip_norm);
}

void OptimizerState::add_group(const char* op, const Parameters& added, const GroupOptions& options) {
  check_amount(op, "learning rate", options.learning_rate.value_or(0));
  check_amount(op, "weight decay", options.weight_decay.value_or(0));
  check_distinct(op, added);
  Parameters all = parameters;
  std::ranges::copy(added, std::back_inserter(all));
  check_distinct(op, all);
  parameters = std::move(all);
  for (const Parameter& parameter : std::span(parameters).subspan(records.size())) {
    Tensors moments(moment_names.size());
    for (Tensor& moment : moments) moment = zeros(parameter.shape(), parameter.dtype());
    records.push_back({static_cast<int>(groups.size()), std::move(moments), steps});
    if (!accumulated.empty()) accumulated.push_back(absent_gradient({parameter.shape(), parameter.dtype()}));
  }
  groups.push_back(options);
  first_rates.push_back(options.learning_rate);
}

Optimizer::Optimizer(std::shared_ptr<OptimizerState> state) : state_(std::move(state)) {}
Optimizer::~Optimizer() = default;

void Optimizer::step(const Tensor& loss, const Tensors& also, std::optional<double> weight) {
  Tensors outputs = with_loss("step", loss, also);
  Tensors gradients = gradients_of_all_ranks("step", loss, state_->parameters, outputs, weight);
  advance(*state_, plus_accumulated(*state_, std::move(gradients)), outputs);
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

void Optimizer::accumulate(const Tensor& loss, const Tensors& also, std::optional<double> weight) {
  constexpr auto op = "accumulate";
  Tensors outputs = with_loss(op, loss, also);
  Tensors totals = plus_accumulated(*state_, gradients_of_all_ranks(op, loss, state_->parameters, outputs, weight));
  Tensors results = outputs;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const bool has_none = is_absent(totals[i]) || state_->parameters[i].is_frozen();
    totals[i] = has_none ? absent_gradient(type_of(totals[i])) : results.emplace_back(detach(totals[i]));
  }
  eval(results);
  if (state_->common.skips_non_finite) hold_back_statistics(*state_, outputs);
  note_outputs(*state_, outputs);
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
  state_->common.learning_rate = rate;
}

void Optimizer::set_group_learning_rate(int group, double rate) {
  check_amount("set_group_learning_rate", "learning rate", rate);
  checked_group("set_group_learning_rate", *state_, group).learning_rate = rate;
}

void Optimizer::set_schedule(RateSchedule schedule) {
  state_->schedule = std::move(schedule);
  state_->awaits_schedule = false;
}

double Optimizer::learning_rate(int group) const {
  return checked_group("learning_rate", *state_, group).learning_rate.value_or(state_->common.learning_rate);
}

double Optimizer::scheduled_learning_rate(int group) const { return learning_rate(group) * scheduled_factor(*state_); }

std::int64_t Optimizer::steps() const { return state_->steps; }
std::int64_t Optimizer::skipped_steps() const { return state_->skipped_steps; }

}  // namespace weft

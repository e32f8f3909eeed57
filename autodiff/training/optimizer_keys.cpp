// An optimiser in a checkpoint. A key that earlier releases did not write may be missing.
#include <weft/creation.hpp>

#include "autodiff/tape/rules.hpp"
#include "autodiff/training/optimizer.hpp"
#include "autodiff/training/parameter.hpp"
#include "ops/primitives.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr auto steps_key = "step";
constexpr auto rate_key = "learning_rate";
constexpr auto schedule_key = "has_schedule";

std::string group_key(std::size_t group, std::string_view name) { return fmt::format("group.{}.{}", group, name); }
std::string parameter_key(std::size_t parameter, std::string_view name) {
  return fmt::format("{}.{}", parameter, name);
}

template <class T>
Tensor stored_number(T value) {
  return from_data(std::array{value}, {});
}

std::optional<double> stored_amount(const NamedTensors& state, const std::string& key) {
  if (!state.contains(key)) return {};
  const double amount = state.at(key).item();
  check_amount("load_state", key.c_str(), amount);
  return amount;
}

// Centred RMSprop keeps a variance. Its checkpoints also have PyTorch's mean square, and earlier ones only that.
constexpr auto variance_key = "grad_var", mean_key = "grad_avg", square_key = "square_avg";

bool keeps_variance(const OptimizerState& state) { return std::ranges::count(state.moment_names, variance_key) > 0; }

Tensor variance_in(const NamedTensors& loaded, std::size_t parameter) {
  const Tensor& mean_square = loaded.at(parameter_key(parameter, square_key));
  const double rounding = mean_square.dtype() == DType::f32 ? 0x1p-23 : 0x1p-52;
  const Tensor variance =
      maximum(mean_square - square(loaded.at(parameter_key(parameter, mean_key))), mean_square * rounding);
  eval({variance});
  return variance;
}

/// The keys of state(), with those that stand only at times if `given` has them.
NamedTensors expected_keys(OptimizerState& state, NamedTensors expected, const NamedTensors& given) {
  const auto allow = [&](const std::string& key, const Shape& shape, DType dtype) {
    expected.erase(key);
    if (given.contains(key)) expected[key] = zeros(shape, dtype);
  };
  state.common.stored().allow_missing(given, expected);
  state.own_options().allow_missing(given, expected);
  allow(schedule_key, {}, DType::boolean);
  for (std::size_t group = 0; group < state.groups.size(); ++group) {
    for (const char* name : {rate_key, "weight_decay"}) allow(group_key(group, name), {}, DType::f64);
  }
  for (std::size_t i = 0; i < state.records.size(); ++i) {
    allow(parameter_key(i, "missed_steps"), {}, DType::i64);
    allow(parameter_key(i, "frozen"), {}, DType::boolean);
    allow(parameter_key(i, "accumulated"), state.parameters[i].shape(), state.parameters[i].dtype());
    if (keeps_variance(state))
      allow(parameter_key(i, variance_key), state.parameters[i].shape(), state.parameters[i].dtype());
  }
  return expected;
}

/// The last thing that can fail, so it undoes its own changes.
void load_options(OptimizerState& state, const NamedTensors& before, const NamedTensors& loaded) {
  const auto take = [&](const NamedTensors& source) {
    state.common.learning_rate = source.at(rate_key).item();
    state.common.stored().load(source);
    state.own_options().load(source);
  };
  try {
    take(loaded);
    state.common.check("load_state");
    state.check_own_options("load_state");
  } catch (const Error&) {
    take(before);
    throw;
  }
}

}  // namespace

NamedTensors Optimizer::state() const {
  NamedTensors named = {{steps_key, stored_number(state_->steps)},
                        {rate_key, stored_number(state_->common.learning_rate)},
                        {schedule_key, stored_number(state_->schedule || state_->awaits_schedule)}};
  state_->common.stored().save(named);
  state_->own_options().save(named);
  for (std::size_t group = 0; group < state_->groups.size(); ++group) {
    const auto& [rate, decay] = state_->groups[group];
    if (rate) named[group_key(group, rate_key)] = stored_number(*rate);
    if (decay) named[group_key(group, "weight_decay")] = stored_number(*decay);
  }
  for (std::size_t i = 0; i < state_->records.size(); ++i) {
    const OptimizerState::Record& record = state_->records[i];
    if (record.missed_steps > 0) named[parameter_key(i, "missed_steps")] = stored_number(record.missed_steps);
    if (state_->parameters[i].is_frozen()) named[parameter_key(i, "frozen")] = stored_number(true);
    if (!state_->accumulated.empty() && !is_absent(state_->accumulated[i]))
      named[parameter_key(i, "accumulated")] = state_->accumulated[i];
    for (std::size_t j = 0; j < record.moments.size(); ++j)
      named[parameter_key(i, state_->moment_names[j])] = record.moments[j];
    if (keeps_variance(*state_)) named[parameter_key(i, square_key)] = record.moments[0] + square(record.moments[1]);
  }
  return named;
}

void Optimizer::load_state(const NamedTensors& state) {
  const NamedTensors before = this->state(), loaded = matched_state(expected_keys(*state_, before, state), state);
  // Files before 0.3 say nothing of freezing, so there a missing flag changes nothing.
  const bool is_complete = loaded.contains(schedule_key);
  const auto is_set = [&](const std::string& key) { return loaded.contains(key) && loaded.at(key).item() != 0; };

  std::vector<GroupOptions> groups = state_->groups;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const std::optional<double> rate = stored_amount(loaded, group_key(group, rate_key));
    groups[group].learning_rate = rate ? rate : state_->first_rates[group];
    if (const auto decay = stored_amount(loaded, group_key(group, "weight_decay"))) groups[group].weight_decay = decay;
  }
  const std::int64_t steps = stored_count(state, steps_key);
  std::vector<OptimizerState::Record> records = state_->records;
  Tensors accumulated;
  for (std::size_t i = 0; i < records.size(); ++i) {
    const std::string key = parameter_key(i, "missed_steps");
    records[i].missed_steps = state.contains(key) ? stored_count(state, key) : 0;
    if (records[i].missed_steps > steps) {
      fail("load_state", "expected '{}' to be at most the {} steps, got {}", key, steps, records[i].missed_steps);
    }
    for (std::size_t j = 0; j < records[i].moments.size(); ++j) {
      const auto moment = loaded.find(parameter_key(i, state_->moment_names[j]));
      records[i].moments[j] = moment != loaded.end() ? moment->second : variance_in(loaded, i);
    }
    const auto total = loaded.find(parameter_key(i, "accumulated"));
    accumulated.push_back(total != loaded.end() ? total->second
                                                : absent_gradient(ParameterAccess::slot(state_->parameters[i]).type));
  }
  load_options(*state_, before, loaded);

  state_->groups = std::move(groups);
  state_->records = std::move(records);
  state_->steps = steps;
  state_->accumulated = std::ranges::all_of(accumulated, is_absent) ? Tensors() : std::move(accumulated);
  state_->decide_statistics(Standing::counts);
  state_->awaits_schedule = is_set(schedule_key) && !state_->schedule;
  for (std::size_t i = 0; is_complete && i < state_->parameters.size(); ++i)
    state_->parameters[i].set_frozen(is_set(parameter_key(i, "frozen")));
}

}  // namespace weft

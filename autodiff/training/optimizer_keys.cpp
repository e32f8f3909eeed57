// An optimiser in a checkpoint. The keys for groups' rates and missed steps stand only where there are such, so plain
// training has the keys of version 1.
#include <weft/creation.hpp>

#include "autodiff/training/optimizer.hpp"
#include "autodiff/training/parameter.hpp"
#include "ops/primitives.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr auto steps_key = "step";
constexpr auto rate_key = "learning_rate";

std::string group_rate_key(std::size_t group) { return fmt::format("group.{}.learning_rate", group); }
std::string missed_steps_key(std::size_t parameter) { return fmt::format("{}.missed_steps", parameter); }
std::string moment_key(const OptimizerState& state, std::size_t parameter, std::size_t moment) {
  return fmt::format("{}.{}", parameter, state.moment_names[moment]);
}

double stored_rate(const NamedTensors& state, const std::string& key) {
  const double rate = state.at(key).item();
  check_amount("load_state", "learning rate", rate);
  return rate;
}

}  // namespace

NamedTensors Optimizer::state() const {
  NamedTensors named = {{steps_key, from_data(std::vector{state_->steps}, {})},
                        {rate_key, from_data(std::vector{state_->learning_rate}, {})}};
  for (std::size_t group = 0; group < state_->groups.size(); ++group) {
    if (const auto& rate = state_->groups[group].learning_rate)
      named[group_rate_key(group)] = from_data(std::vector{*rate}, {});
  }
  for (std::size_t i = 0; i < state_->records.size(); ++i) {
    const OptimizerState::Record& record = state_->records[i];
    if (record.missed_steps > 0) named[missed_steps_key(i)] = from_data(std::vector{record.missed_steps}, {});
    for (std::size_t j = 0; j < record.moments.size(); ++j) named[moment_key(*state_, i, j)] = record.moments[j];
  }
  return named;
}

void Optimizer::load_state(const NamedTensors& state) {
  std::vector<GroupOptions> groups = state_->groups;
  std::vector<OptimizerState::Record> records = state_->records;
  NamedTensors expected = this->state();
  const auto allow = [&](const std::string& key, DType dtype) {
    expected.erase(key);
    if (state.contains(key)) expected[key] = zeros({}, dtype);
  };
  for (std::size_t group = 0; group < groups.size(); ++group) allow(group_rate_key(group), DType::f64);
  for (std::size_t i = 0; i < records.size(); ++i) allow(missed_steps_key(i), DType::i64);
  const NamedTensors loaded = matched_state(expected, state);

  const std::int64_t steps = stored_count(state, steps_key);
  const double rate = stored_rate(loaded, rate_key);
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const std::string key = group_rate_key(group);
    groups[group].learning_rate =
        loaded.contains(key) ? std::optional(stored_rate(loaded, key)) : state_->first_rates[group];
  }
  for (std::size_t i = 0; i < records.size(); ++i) {
    const std::string key = missed_steps_key(i);
    records[i].missed_steps = state.contains(key) ? stored_count(state, key) : 0;
    if (records[i].missed_steps > steps) {
      fail("load_state", "expected '{}' to be at most the {} steps, got {}", key, steps, records[i].missed_steps);
    }
    for (std::size_t j = 0; j < records[i].moments.size(); ++j)
      records[i].moments[j] = loaded.at(moment_key(*state_, i, j));
  }
  state_->groups = std::move(groups);
  state_->records = std::move(records);
  state_->steps = steps;
  state_->learning_rate = rate;
  state_->accumulated.clear();
}

}  // namespace weft

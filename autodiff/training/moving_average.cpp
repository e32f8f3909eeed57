#include <utility>

#include <weft/creation.hpp>

#include "autodiff/layers/registry.hpp"
#include "autodiff/training/replacement.hpp"
#include "autodiff/training/stored_state.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

struct detail::MovingAverageState {
  std::vector<NamedSlot> slots;
  double decay;
  std::uint64_t made_at = next_sequence();
  Tensors averages = {};
  Tensors set_aside = {};  ///< The parameters' own values, while they hold the averages.
  std::int64_t updates = 0;
};

namespace {

constexpr auto updates_key = "n_averaged";

std::string average_key(std::size_t parameter) { return fmt::format("{}.average", parameter); }

Tensor moved_towards(const Tensors& in) { return in[0] + (in[1] - in[0]) * in[2]; }

Tensors values_of(const std::vector<NamedSlot>& slots) {
  Tensors values(slots.size());
  std::ranges::transform(slots, values.begin(), &NamedSlot::value);
  return values;
}

std::shared_ptr<MovingAverageState> average_of(std::vector<NamedSlot> slots, double decay) {
  check_range("MovingAverage", "a decay", decay, 0, 1);
  auto state = std::make_shared<MovingAverageState>(MovingAverageState{std::move(slots), decay});
  state->averages = values_of(state->slots);
  return state;
}

void check_follows_model(const MovingAverageState& state) {
  Parameters parameters;
  for (const NamedSlot& slot : state.slots) {
    if (slot.parameter() != nullptr) parameters.push_back(*slot.parameter());
  }
  check_not_replaced("MovingAverage", parameters, state.made_at);
}

void check_not_swapped(std::string_view op, const MovingAverageState& state) {
  if (!state.set_aside.empty())
    fail(op, "expected the parameters' own values, got their averages; swap them back first");
}

}  // namespace

MovingAverage::MovingAverage(Parameters parameters, double decay) {
  check_distinct("MovingAverage", parameters);
  std::vector<NamedSlot> slots;
  for (Parameter& parameter : parameters) slots.push_back({"", std::move(parameter)});
  state_ = average_of(std::move(slots), decay);
}

MovingAverage::MovingAverage(const nn::Module& module, double decay) {
  std::vector<NamedSlot> slots = ModuleAccess::registry(module).distinct_slots();
  if (slots.empty()) fail("MovingAverage", "expected a module with a parameter or a buffer, got none");
  std::ranges::stable_partition(slots, [](const NamedSlot& slot) { return slot.parameter() != nullptr; });
  state_ = average_of(std::move(slots), decay);
}

void MovingAverage::update() {
  check_not_swapped("MovingAverage", *state_);
  check_follows_model(*state_);
  Tensors next = values_of(state_->slots);
  for (std::size_t i = 0; state_->updates > 0 && i < next.size(); ++i) {
    if (!is_floating(next[i].dtype())) continue;
    next[i] = call(formula<moved_towards>("moving_average"),
                   {state_->averages[i], next[i], argument(1 - state_->decay, next[i].dtype())}, type_of(next[i]));
  }
  eval(next);
  for (const Tensor& average : next) node_of(average).result->is_state = true;
  state_->averages = std::move(next);
  ++state_->updates;
}

Tensors MovingAverage::values() const { return state_->averages; }

void MovingAverage::swap() {
  const bool swaps_back = !state_->set_aside.empty();
  const Tensors given = swaps_back ? state_->set_aside : state_->averages;
  eval(given);
  state_->set_aside = swaps_back ? Tensors() : values_of(state_->slots);
  for (std::size_t i = 0; i < given.size(); ++i) state_->slots[i].assign(given[i]);
}

NamedTensors MovingAverage::state() const {
  NamedTensors named = {{updates_key, from_data(std::vector{state_->updates}, {})}};
  StoredOptions{{"decay", &state_->decay}}.save(named);
  for (std::size_t i = 0; i < state_->averages.size(); ++i) named[average_key(i)] = state_->averages[i];
  return named;
}

void MovingAverage::load_state(const NamedTensors& state) {
  check_not_swapped("load_state", *state_);
  double decay = state_->decay;
  const StoredOptions options = {{"decay", &decay}};
  NamedTensors expected = this->state();
  options.allow_missing(state, expected);
  const NamedTensors loaded = matched_state(expected, state);
  options.load(loaded);
  check_range("load_state", "a decay", decay, 0, 1);
  state_->updates = stored_count(state, updates_key);
  state_->decay = decay;
  for (std::size_t i = 0; i < state_->averages.size(); ++i) state_->averages[i] = loaded.at(average_key(i));
}

}  // namespace weft

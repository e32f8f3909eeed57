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
  Tensors remainders = {};  ///< What rounding has kept out of each average.
  Tensors set_aside = {};   ///< The parameters' own values, while they hold the averages.
  std::int64_t updates = 0;
};

namespace {

constexpr auto updates_key = "n_averaged";

std::string average_key(std::size_t parameter) { return fmt::format("{}.average", parameter); }

std::string remainder_key(std::size_t parameter) { return fmt::format("{}.remainder", parameter); }

/// Up to this decay, rounding costs an average only a few of its last bits.
constexpr double most_plain_decay = 0.9;

// Inputs (average, value, decay). It starts from the value, which may be far smaller than the average.
Tensor fast_average(const Tensors& in) { return in[1] + (in[0] - in[1]) * in[2]; }

// Inputs (average, remainder, value, 1 - decay). A slow average moves by less than its last bit at a time, so the moves
// add up in the remainder, as in Kahan's sum.
Tensor slow_move(const Tensors& in) { return in[1] + (in[2] - in[0] - in[1]) * in[3]; }
Tensor slow_average(const Tensors& in) { return in[0] + slow_move(in); }
Tensor slow_remainder(const Tensors& in) { return slow_move(in) - (slow_average(in) - in[0]); }

Tensors zeros_like_each(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = zeros_like(tensor);
  return tensors;
}

Tensors values_of(const std::vector<NamedSlot>& slots) {
  Tensors values(slots.size());
  std::ranges::transform(slots, values.begin(), &NamedSlot::value);
  return values;
}

std::shared_ptr<MovingAverageState> average_of(std::vector<NamedSlot> slots, double decay) {
  check_range("MovingAverage", "a decay", decay, 0, 1);
  auto state = std::make_shared<MovingAverageState>(MovingAverageState{std::move(slots), decay});
  state->averages = values_of(state->slots);
  state->remainders = zeros_like_each(state->averages);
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
  constexpr auto op = "moving_average";
  check_not_swapped("MovingAverage", *state_);
  check_follows_model(*state_);
  Tensors averages = values_of(state_->slots), remainders = state_->remainders;
  for (std::size_t i = 0; state_->updates > 0 && i < averages.size(); ++i) {
    const TensorType type = type_of(averages[i]);
    if (!is_floating(type.dtype)) continue;
    if (state_->decay <= most_plain_decay) {
      averages[i] = call(formula<fast_average>(op),
                         {state_->averages[i], averages[i], argument(state_->decay, type.dtype)}, type);
      continue;
    }
    const Tensors inputs = {state_->averages[i], remainders[i], averages[i], argument(1 - state_->decay, type.dtype)};
    averages[i] = call(formula<slow_average>(op), inputs, type);
    remainders[i] = call(formula<slow_remainder>(op), inputs, type);
  }
  Tensors all = averages;
  all.insert(all.end(), remainders.begin(), remainders.end());
  eval(all);
  for (const Tensor& tensor : all) node_of(tensor).result->is_state = true;
  state_->averages = std::move(averages);
  state_->remainders = std::move(remainders);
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
  for (std::size_t i = 0; i < state_->averages.size(); ++i) {
    named[average_key(i)] = state_->averages[i];
    if (is_floating(state_->averages[i].dtype())) named[remainder_key(i)] = state_->remainders[i];
  }
  return named;
}

void MovingAverage::load_state(const NamedTensors& state) {
  check_not_swapped("load_state", *state_);
  double decay = state_->decay;
  const StoredOptions options = {{"decay", &decay}};
  NamedTensors expected = this->state();
  options.allow_missing(state, expected);
  for (std::size_t i = 0; i < state_->averages.size(); ++i) {
    if (!state.contains(remainder_key(i))) expected.erase(remainder_key(i));
  }
  const NamedTensors loaded = matched_state(expected, state);
  options.load(loaded);
  check_range("load_state", "a decay", decay, 0, 1);
  state_->updates = stored_count(state, updates_key);
  state_->decay = decay;
  state_->remainders = zeros_like_each(state_->averages);
  for (std::size_t i = 0; i < state_->averages.size(); ++i) {
    state_->averages[i] = loaded.at(average_key(i));
    if (loaded.contains(remainder_key(i))) state_->remainders[i] = loaded.at(remainder_key(i));
  }
}

}  // namespace weft

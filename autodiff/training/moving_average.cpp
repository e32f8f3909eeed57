#include <utility>

#include <weft/creation.hpp>

#include "autodiff/training/parameter.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

struct detail::MovingAverageState {
  Parameters parameters;
  double decay;
  Tensors averages = {};
  Tensors set_aside = {};  ///< The parameters' own values, while they hold the averages.
  std::int64_t updates = 0;
};

namespace {

constexpr auto updates_key = "n_averaged";

std::string average_key(std::size_t parameter) { return fmt::format("{}.average", parameter); }

Tensor moved_towards(const Tensors& in) { return in[0] + (in[1] - in[0]) * in[2]; }

Tensors values_of(const Parameters& parameters) {
  Tensors values(parameters.size());
  std::ranges::transform(parameters, values.begin(), &Parameter::value);
  return values;
}

void check_not_swapped(std::string_view op, const MovingAverageState& state) {
  if (!state.set_aside.empty())
    fail(op, "expected the parameters' own values, got their averages; swap them back first");
}

}  // namespace

MovingAverage::MovingAverage(Parameters parameters, double decay) {
  check_distinct("MovingAverage", parameters);
  check_range("MovingAverage", "a decay", decay, 0, 1);
  state_ = std::make_shared<MovingAverageState>(MovingAverageState{std::move(parameters), decay});
  state_->averages = values_of(state_->parameters);
}

void MovingAverage::update() {
  check_not_swapped("MovingAverage", *state_);
  Tensors next = values_of(state_->parameters);
  for (std::size_t i = 0; state_->updates > 0 && i < next.size(); ++i) {
    next[i] = call(formula<moved_towards>("moving_average"),
                   {state_->averages[i], next[i], argument(1 - state_->decay, next[i].dtype())}, type_of(next[i]));
  }
  eval(next);
  state_->averages = std::move(next);
  ++state_->updates;
}

Tensors MovingAverage::values() const { return state_->averages; }

void MovingAverage::swap() {
  const bool swaps_back = !state_->set_aside.empty();
  const Tensors given = swaps_back ? state_->set_aside : state_->averages;
  eval(given);
  state_->set_aside = swaps_back ? Tensors() : values_of(state_->parameters);
  for (std::size_t i = 0; i < given.size(); ++i) state_->parameters[i].assign(given[i]);
}

NamedTensors MovingAverage::state() const {
  NamedTensors named = {{updates_key, from_data(std::vector{state_->updates}, {})}};
  for (std::size_t i = 0; i < state_->averages.size(); ++i) named[average_key(i)] = state_->averages[i];
  return named;
}

void MovingAverage::load_state(const NamedTensors& state) {
  check_not_swapped("load_state", *state_);
  const NamedTensors loaded = matched_state(this->state(), state);
  state_->updates = stored_count(state, updates_key);
  for (std::size_t i = 0; i < state_->averages.size(); ++i) state_->averages[i] = loaded.at(average_key(i));
}

}  // namespace weft

#include "autodiff/training/optimizer.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <weft/creation.hpp>

#include "autodiff/training/parameter.hpp"
#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr auto steps_key = "step";
constexpr auto rate_key = "learning_rate";

std::string moment_key(const OptimizerState& state, std::size_t parameter, std::size_t moment) {
  return fmt::format("{}.{}", parameter, state.moment_names[moment]);
}

/// Whether this is the zero that grad gives for an input that the tape does not reach.
bool is_absent(const Tensor& gradient) {
  const auto* number = std::get_if<prim::Scalar>(&node_of(gradient).op);
  return number != nullptr && number->is_constant && number->value == 0;
}

/// Evaluates the next values and moments together with `outputs`, and only then stores them.
void advance(OptimizerState& state, const Tensors& values, const Tensors& gradients, const Tensors& outputs) {
  const std::size_t moment_count = state.moment_names.size();
  Tensors results, in_f32, in_f64;
  results.reserve(values.size() * (moment_count + 1) + outputs.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const DType dtype = values[i].dtype();
    Tensors& coefficients = dtype == DType::f32 ? in_f32 : in_f64;
    if (coefficients.empty()) {
      for (const double number : state.coefficients()) coefficients.push_back(argument(number, dtype));
    }
    state.update(values[i], as_dtype(gradients[i], dtype), state.moments[i], coefficients, results);
  }
  results.insert(results.end(), outputs.begin(), outputs.end());
  eval(results);

  auto result = results.begin();
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (Tensor& moment : state.moments[i]) moment = std::move(*result++);
    Parameter(state.parameters[i]).assign(*result++);
  }
  ++state.steps;
}

}  // namespace

void detail::check_amount(const char* op, const char* what, double value) {
  if (!std::isfinite(value) || value < 0) fail(op, "expected a finite {} of at least 0, got {}", what, value);
}

OptimizerState::OptimizerState(const char* op, Parameters trained, double rate, std::vector<std::string> names)
    : parameters(std::move(trained)), moment_names(std::move(names)), learning_rate(rate) {
  check_amount(op, "learning rate", rate);
  if (parameters.empty()) fail(op, "expected at least one parameter, got none");
  std::map<const void*, std::size_t> positions;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto [first, is_new] = positions.emplace(ParameterAccess::identity(parameters[i]), i);
    if (!is_new) fail(op, "expected each parameter once, got the same at positions {} and {}", first->second, i);
    moments.emplace_back(moment_names.size(), zeros(parameters[i].shape(), parameters[i].dtype()));
  }
}

Optimizer::Optimizer(std::shared_ptr<OptimizerState> state) : state_(std::move(state)) {}
Optimizer::~Optimizer() = default;

void Optimizer::step(const Tensor& loss, const Tensors& also) {
  constexpr auto op = "step";
  const Node& node = node_of(op, loss);
  if (numel(node.type.shape) != 1) fail(op, "expected a loss of one element, got shape {}", node.type.shape);
  for (const Tensor& tensor : also) node_of(op, tensor);
  const Tensors values(state_->parameters.begin(), state_->parameters.end());
  const Tensors gradients = grad(loss, values);
  if (std::ranges::all_of(gradients, is_absent)) {
    fail(op, "expected a loss computed from the parameters' current values, got one that {}",
         node.is_tracked ? "sends them no gradient; build it anew after each step" : "is not tracked");
  }
  Tensors outputs = also;
  outputs.push_back(loss);
  advance(*state_, values, gradients, outputs);
}

void Optimizer::apply(const Tensors& gradients) {
  constexpr auto op = "apply";
  const Tensors values(state_->parameters.begin(), state_->parameters.end());
  if (gradients.size() != values.size()) {
    fail(op, "expected a gradient for each of {} parameters, got {}", values.size(), gradients.size());
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Shape& shape = type_of(op, gradients[i]).shape;
    if (shape != values[i].shape()) fail(op, "expected gradient {} of shape {}, got {}", i, values[i].shape(), shape);
  }
  advance(*state_, values, gradients, {});
}

void Optimizer::set_learning_rate(double rate) {
  check_amount("set_learning_rate", "learning rate", rate);
  state_->learning_rate = rate;
}

NamedTensors Optimizer::state() const {
  NamedTensors named = {{steps_key, from_data(std::vector{state_->steps}, {})},
                        {rate_key, from_data(std::vector{state_->learning_rate}, {})}};
  for (std::size_t i = 0; i < state_->moments.size(); ++i) {
    for (std::size_t j = 0; j < state_->moments[i].size(); ++j)
      named[moment_key(*state_, i, j)] = state_->moments[i][j];
  }
  return named;
}

void Optimizer::load_state(const NamedTensors& state) {
  constexpr auto op = "load_state";
  constexpr std::int64_t max_steps = std::int64_t{1} << 53;
  const NamedTensors loaded = matched_state(this->state(), state);
  const double steps = state.at(steps_key).item(), rate = loaded.at(rate_key).item();
  if (!(steps >= 0 && steps <= max_steps) || steps != std::floor(steps)) {
    fail(op, "expected '{}' to be a count, got {}", steps_key, steps);
  }
  check_amount(op, "learning rate", rate);
  for (std::size_t i = 0; i < state_->moments.size(); ++i) {
    for (std::size_t j = 0; j < state_->moments[i].size(); ++j) {
      state_->moments[i][j] = loaded.at(moment_key(*state_, i, j));
    }
  }
  state_->steps = static_cast<std::int64_t>(steps);
  state_->learning_rate = rate;
}

}  // namespace weft

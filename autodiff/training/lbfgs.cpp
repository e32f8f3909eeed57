// Each iteration decides on numbers that it has just computed, so the vectors are on the host, in f64, with all
// parameters end to end. Only the loss and its gradient are a graph, and so one plan.
#include <weft/lbfgs.hpp>

#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include <weft/creation.hpp>

#include "autodiff/training/line_search.hpp"
#include "autodiff/training/parameter.hpp"
#include "autodiff/training/replacement.hpp"
#include "autodiff/training/secants.hpp"
#include "autodiff/training/stored_state.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;
using namespace detail::lbfgs;

namespace {

constexpr auto lbfgs_op = "LBFGS";

Vector end_to_end(const Tensors& tensors) {
  Vector all;
  for (const Tensor& tensor : tensors) {
    const Vector own = tensor.to_vector<double>();
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

/// The loss as a function of the parameters' values.
class Objective {
 public:
  struct Sample {
    Tensor loss;
    Vector gradient;

    bool is_finite() const { return std::isfinite(loss.item()) && std::isfinite(dot(gradient, gradient)); }
  };

  Objective(Parameters parameters, const std::function<Tensor()>& loss)
      : parameters_(std::move(parameters)), loss_(loss) {}

  std::int64_t evaluations() const { return evaluations_; }
  Vector position() const { return end_to_end(leaves_of(parameters_)); }

  void move_to(const Vector& position) {
    std::span rest(position);
    for (Parameter& parameter : parameters_) {
      const auto count = static_cast<std::size_t>(numel(parameter.shape()));
      const std::span own = std::exchange(rest, rest.subspan(count)).first(count);
      if (!parameter.is_frozen()) parameter.assign(from_doubles(own, parameter.shape(), parameter.dtype()));
    }
  }

  Sample sample() {
    Tensors none;
    Tensors outputs = gradients_of_all_ranks(lbfgs_op, loss_(), parameters_, none, {}, true);
    eval(outputs);
    const Tensor loss = detach(outputs.back());
    outputs.pop_back();
    ++evaluations_;
    return {loss, end_to_end(outputs)};
  }

  Sample finite_sample() {
    Sample found = sample();
    if (found.is_finite()) return found;
    fail(lbfgs_op, "expected a finite loss and gradient, got a loss of {} at evaluation {}{}", found.loss.item(),
         evaluations_, evaluations_ > 1 ? "; try line_search" : "");
  }

 private:
  Parameters parameters_;
  const std::function<Tensor()>& loss_;
  std::int64_t evaluations_ = 0;
};

/// Moves along the direction, and returns how far. `here` follows.
double move_by_search(Objective& objective, Objective::Sample& here, const Vector& direction, double length,
                      double tolerance) {
  const Vector origin = objective.position();
  std::pair<double, Objective::Sample> last = {0, here};
  const auto point_at = [&](double tried) {
    objective.move_to(plus_scaled(origin, tried, direction));
    last = {tried, objective.sample()};
    return LinePoint{tried, last.second.loss.item(), dot(last.second.gradient, direction)};
  };
  length = search_line({0, here.loss.item(), dot(here.gradient, direction)}, length,
                       tolerance / largest_magnitude(direction), point_at);
  if (length != last.first) point_at(length);
  here = std::move(last.second);
  return length;
}

/// How far to go while nothing is known of the curvature: far enough to measure it, and at first no further than 1.
double blind_length(const Vector& direction, const Vector& position, bool is_first) {
  const double size = std::accumulate(direction.begin(), direction.end(), 0.0,
                                      [](double total, double x) { return total + std::abs(x); });
  // A thousandth of the parameters' size, if that is below 1. Large ones need a move that f32 can tell.
  const double reach = largest_magnitude(position);
  const double least_move = std::clamp(1e-6 * reach, 1e-3 * (reach > 0 ? std::min(reach, 1.0) : 1), 1.0);
  return std::max(is_first ? 1 / std::max(1.0, size) : 1, least_move / size);
}

void iterate(Objective& objective, Objective::Sample here, History& history, const LBFGSOptions& options) {
  const std::int64_t most_evaluations = options.max_eval.value_or(options.max_iter + options.max_iter / 4);
  if (history.iterations == 0) {
    history.loss_scale = std::min(std::abs(here.loss.item()), 1.0);
    history.gradient_scale = std::clamp(largest_magnitude(here.gradient), history.loss_scale, 1.0);
  }
  const double least_gradient = options.tolerance_grad * history.gradient_scale;
  for (std::int64_t left = options.max_iter; left-- > 0 && largest_magnitude(here.gradient) > least_gradient;) {
    history.add({history.last_move, plus_scaled(here.gradient, -1, history.last_gradient)}, options.history_size);
    const Vector direction = history.direction(here.gradient), position = objective.position();
    history.last_gradient = here.gradient;
    history.last_move.assign(direction.size(), 0);
    const bool is_first = history.iterations++ == 0;
    const double blind = history.secants.empty() ? blind_length(direction, position, is_first) : 1;
    const double loss_before = here.loss.item();
    const double least_gain = options.tolerance_change * std::clamp(std::abs(loss_before), history.loss_scale, 1.0);
    const double least_move = options.tolerance_change * std::min(largest_magnitude(position), 1.0);
    if (dot(here.gradient, direction) * std::max(blind, 1.0) > -least_gain) return;

    double length = options.learning_rate * blind;
    if (options.line_search) {
      length = move_by_search(objective, here, direction, length, least_move);
    } else {
      objective.move_to(plus_scaled(position, length, direction));
      if (left > 0) here = objective.finite_sample();
    }
    history.last_move = scaled(direction, length);
    if (objective.evaluations() >= most_evaluations || largest_magnitude(history.last_move) <= least_move ||
        std::abs(here.loss.item() - loss_before) < least_gain) {
      return;
    }
  }
}

void check_lbfgs_options(std::string_view op, const LBFGSOptions& options) {
  check_amount(op, "learning rate", options.learning_rate);
  check_amount(op, "tolerance_grad", options.tolerance_grad);
  check_amount(op, "tolerance_change", options.tolerance_change);
  constexpr double most = 1e15;
  check_range(op, "a max_iter", static_cast<double>(options.max_iter), 1, most);
  check_range(op, "a max_eval", static_cast<double>(options.max_eval.value_or(1)), 1, most);
  check_range(op, "a history_size", static_cast<double>(options.history_size), 1, most);
}

/// A `max_eval` of 0 stands for none.
StoredOptions stored_options(LBFGSOptions& options, std::int64_t& max_eval) {
  max_eval = options.max_eval.value_or(0);
  return {{"learning_rate", &options.learning_rate},
          {"max_iter", &options.max_iter},
          {"max_eval", &max_eval},
          {"tolerance_grad", &options.tolerance_grad},
          {"tolerance_change", &options.tolerance_change},
          {"history_size", &options.history_size},
          {"line_search", &options.line_search}};
}

StoredOptions stored_scales(History& history) {
  return {{"loss_scale", &history.loss_scale}, {"gradient_scale", &history.gradient_scale}};
}

std::string secant_key(std::size_t i, const char* part) { return fmt::format("{}.{}", i, part); }
Tensor as_tensor(const Vector& vector) { return from_data(vector, vector.size()); }

}  // namespace

struct detail::LBFGSState {
  Parameters parameters;
  LBFGSOptions options;
  lbfgs::History history;
  std::uint64_t made_at;
};

LBFGS::LBFGS(Parameters parameters, const LBFGSOptions& options) {
  check_distinct(lbfgs_op, parameters);
  const std::uint64_t made_at = next_sequence();
  check_lbfgs_options(lbfgs_op, options);
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters) count += numel(parameter.shape());
  const Vector zero = zeros(count).to_vector<double>();
  state_ = std::make_shared<LBFGSState>(LBFGSState{std::move(parameters), options, {0, zero, zero}, made_at});
}

Tensor LBFGS::step(const std::function<Tensor()>& loss) try {
  check_function(lbfgs_op, loss);
  check_not_replaced(lbfgs_op, state_->parameters, state_->made_at);
  Objective objective(state_->parameters, loss);
  const Objective::Sample first = objective.finite_sample();
  const Tensors start = leaves_of(state_->parameters);
  eval(start);
  History history = state_->history;
  try {
    iterate(objective, first, history, state_->options);
  } catch (...) {
    for (std::size_t i = 0; i < start.size(); ++i) state_->parameters[i].assign(start[i]);
    throw;
  }
  state_->history = std::move(history);
  return first.loss;
} catch (const std::bad_alloc&) {
  fail(lbfgs_op, "out of memory");
}

NamedTensors LBFGS::state() const {
  const History& history = state_->history;
  NamedTensors named = {{"iterations", from_data(std::vector{history.iterations}, {})},
                        {"last_move", as_tensor(history.last_move)},
                        {"last_gradient", as_tensor(history.last_gradient)}};
  std::int64_t max_eval = 0;
  stored_options(state_->options, max_eval).save(named);
  stored_scales(state_->history).save(named);
  for (std::size_t i = 0; i < history.secants.size(); ++i) {
    named[secant_key(i, "move")] = as_tensor(history.secants[i]->move);
    named[secant_key(i, "change")] = as_tensor(history.secants[i]->change);
  }
  return named;
}

void LBFGS::load_state(const NamedTensors& state) {
  const Tensor blank = zeros(state_->history.last_move.size(), DType::f64);
  NamedTensors expected = {{"iterations", zeros({}, DType::i64)}, {"last_move", blank}, {"last_gradient", blank}};
  std::size_t count = 0;
  for (; state.contains(secant_key(count, "move")); ++count)
    expected[secant_key(count, "move")] = expected[secant_key(count, "change")] = blank;
  LBFGSOptions options = state_->options;
  std::int64_t max_eval = 0;
  History history;
  const std::array numbers = {stored_options(options, max_eval), stored_scales(history)};
  for (const StoredOptions& stored : numbers) {
    stored.save(expected);
    stored.allow_missing(state, expected);
  }
  const NamedTensors loaded = matched_state(expected, state);
  for (const StoredOptions& stored : numbers) stored.load(loaded);
  for (const double scale : {history.loss_scale, history.gradient_scale})
    check_range("load_state", "a scale", scale, 0, 1);
  options.max_eval = max_eval != 0 ? std::optional(max_eval) : std::nullopt;
  check_lbfgs_options("load_state", options);
  const auto vector_at = [&](const std::string& key) { return loaded.at(key).to_vector<double>(); };
  history.iterations = stored_count(state, "iterations");
  history.last_move = vector_at("last_move");
  history.last_gradient = vector_at("last_gradient");
  for (std::size_t i = 0; i < count; ++i)
    history.add({vector_at(secant_key(i, "move")), vector_at(secant_key(i, "change"))}, options.history_size);
  state_->options = options;
  state_->history = std::move(history);
}

}  // namespace weft

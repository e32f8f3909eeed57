// LSTM and GRU, unrolled. They differ in their cell alone.
#include <cmath>
#include <span>

#include <weft/creation.hpp>
#include <weft/losses.hpp>

#include "autodiff/layers/parts.hpp"

namespace weft::nn {
namespace {

using namespace detail;

/// A layer has these for each direction, in this order.
enum Weight { input_weight, state_weight, input_bias, state_bias, weights_in_a_pass };

struct Cell {
  const char* op;
  std::int64_t gates;
  /// From the gates' sums [N, gates * hidden] and the states, the next states. The hidden one is first.
  Tensors (*next)(const Tensor& from_input, const Tensor& from_state, const Tensors& states);
};

Tensors next_lstm_states(const Tensor& from_input, const Tensor& from_state, const Tensors& states) {
  const Tensors gates = chunk(from_input + from_state, 4, 1);
  const Tensor &input = gates[0], &forget = gates[1], &candidate = gates[2], &output = gates[3];
  const Tensor cell = sigmoid(forget) * states[1] + sigmoid(input) * tanh(candidate);
  return {sigmoid(output) * tanh(cell), cell};
}

Tensors next_gru_states(const Tensor& from_input, const Tensor& from_state, const Tensors& states) {
  const Tensors x = chunk(from_input, 3, 1), h = chunk(from_state, 3, 1);
  const Tensor reset = sigmoid(x[0] + h[0]), update = sigmoid(x[1] + h[1]), candidate = tanh(x[2] + reset * h[2]);
  return {candidate + update * (states[0] - candidate)};
}

constexpr Cell lstm_cell = {"LSTM", 4, next_lstm_states};
constexpr Cell gru_cell = {"GRU", 3, next_gru_states};

std::int64_t directions_of(const RecurrentOptions& options) { return options.bidirectional ? 2 : 1; }

template <class Add>
Parameters drawn_weights(const Cell& cell, std::int64_t in, std::int64_t hidden, const RecurrentOptions& options,
                         const Add& add) {
  constexpr double most_layers = 1 << 16;
  if (in < 1 || hidden < 1) fail(cell.op, "expected positive sizes, got {} and {}", in, hidden);
  check_range(cell.op, "a num_layers", static_cast<double>(options.num_layers), 1, most_layers);
  check_range(cell.op, "a dropout", options.dropout, 0, 1);
  check_shape(cell.op, {cell.gates, hidden});
  const std::int64_t rows = cell.gates * hidden, directions = directions_of(options);
  Parameters weights;
  for (std::int64_t pass = 0; pass < options.num_layers * directions; ++pass) {
    const auto made = [&](const char* name, const Shape& shape) {
      return add(fmt::format("{}_l{}{}", name, pass / directions, pass % directions == 1 ? "_reverse" : ""),
                 drawn(parameter_type(cell.op, shape, options.dtype), 1 / std::sqrt(static_cast<double>(hidden))));
    };
    weights.push_back(made("weight_ih", {rows, pass < directions ? in : directions * hidden}));
    weights.push_back(made("weight_hh", {rows, hidden}));
    for (const char* name : {"bias_ih", "bias_hh"}) weights.push_back(options.bias ? made(name, rows) : left_out());
  }
  return weights;
}

/// One layer in one direction, over x [length, N, in]. Takes `states` to the end, and returns every hidden state.
Tensor run_pass(const Cell& cell, std::span<const Parameter> weights, const Tensor& x, bool is_backwards,
                Tensors& states) {
  const Tensor from_inputs = linear_map(cell.op, x, weights[input_weight], weights[input_bias]);
  const Tensor weight = weights[state_weight], bias = weights[state_bias];
  Tensors outputs(x.size(0));
  for (std::int64_t i = 0; i < x.size(0); ++i) {
    const std::int64_t time = is_backwards ? x.size(0) - 1 - i : i;
    states = cell.next(select(from_inputs, 0, time), linear_map(cell.op, states[0], weight, bias), states);
    outputs[time] = states[0];
  }
  return stack(outputs);
}

/// The output, and then the last states.
Tensors run_layers(const Cell& cell, const Parameters& weights, const RecurrentOptions& options, bool is_training,
                   const Tensor& input, Tensors first_states) {
  const auto& [shape, dtype] = features_type(cell.op, input, weights[input_weight].shape()[1]);
  const bool has_batch = shape.size() == 3, is_transposed = has_batch && options.batch_first;
  if (shape.size() < 2 || shape.size() > 3 || shape[is_transposed ? 1 : 0] == 0) {
    fail(cell.op, "expected {} or [length, in], with at least one step, got shape {}",
         options.batch_first ? "[N, length, in]" : "[length, N, in]", shape);
  }
  Tensor x = is_transposed ? transpose(input, 0, 1) : has_batch ? input : unsqueeze(input, 1);
  const std::int64_t directions = directions_of(options);
  const Shape stacked = {options.num_layers * directions, x.size(1), weights[state_weight].shape()[1]};
  const Shape state_shape = has_batch ? stacked : removed(stacked, 1);
  for (Tensor& state : first_states) {
    if (holds_value(state) && state.shape() != state_shape)
      fail(cell.op, "expected a state of shape {}, got {}", state_shape, state.shape());
    state = holds_value(state) ? reshape(state, stacked) : zeros(stacked, promote(dtype, options.dtype));
  }

  std::vector<Tensors> last_states(first_states.size());
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    if (layer > 0 && is_training) x = dropout(x, options.dropout);
    Tensors outputs;
    for (std::int64_t pass = layer * directions; pass < (layer + 1) * directions; ++pass) {
      Tensors states = first_states;
      for (Tensor& state : states) state = select(state, 0, pass);
      outputs.push_back(
          run_pass(cell, std::span(weights).subspan(pass * weights_in_a_pass), x, !outputs.empty(), states));
      for (std::size_t i = 0; i < states.size(); ++i) last_states[i].push_back(states[i]);
    }
    x = concat(outputs, 2);
  }
  Tensors results = {is_transposed ? transpose(x, 0, 1) : has_batch ? x : squeeze(x, 1)};
  for (const Tensors& states : last_states) results.push_back(reshape(stack(states), state_shape));
  return results;
}

}  // namespace

LSTM::LSTM(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options)
    : weights_(drawn_weights(lstm_cell, in, hidden, options,
                             [&](const std::string& name, const Parameter& weight) { return add(name, weight); })),
      options_(options) {}

LSTMResult LSTM::operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell) const {
  const LayerScope scope("LSTM", *this);
  const Tensors results = run_layers(lstm_cell, weights_, options_, is_training(), x, {hidden, cell});
  return {results[0], results[1], results[2]};
}

GRU::GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options)
    : weights_(drawn_weights(gru_cell, in, hidden, options,
                             [&](const std::string& name, const Parameter& weight) { return add(name, weight); })),
      options_(options) {}

GRUResult GRU::operator()(const Tensor& x, const Tensor& hidden) const {
  const LayerScope scope("GRU", *this);
  const Tensors results = run_layers(gru_cell, weights_, options_, is_training(), x, {hidden});
  return {results[0], results[1]};
}

}  // namespace weft::nn

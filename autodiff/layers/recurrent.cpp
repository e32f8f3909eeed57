// LSTM and GRU, as scans. They differ in their cell alone.
#include <cmath>
#include <span>

#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/transforms.hpp>

#include "autodiff/layers/parts.hpp"
#include "ops/arranging/indexing.hpp"

namespace weft::nn {
namespace {

using namespace detail;

/// A layer has these for each direction, in this order.
enum Weight { input_weight, state_weight, input_bias, state_bias, weights_in_a_pass };

struct Cell {
  const char* op;
  std::int64_t gates;
  bool adds_sums;  ///< If so, the two biases act as one.
  /// From the gates' sums [N, gates * hidden] and the states, the next states. The hidden one is first.
  Tensors (*next)(const Tensor& from_input, const Tensor& from_state, const Tensors& states);
  IndexCheck length_check;
};

/// As an axis of their own, so that one kernel can write the gradients of all.
Tensors gates_of(const Tensor& sums, std::int64_t count) {
  const Tensor apart = reshape(sums, {sums.size(0), count, sums.size(1) / count});
  Tensors gates;
  for (std::int64_t gate = 0; gate < count; ++gate) gates.push_back(select(apart, 1, gate));
  return gates;
}

Tensors next_lstm_states(const Tensor& from_input, const Tensor& from_state, const Tensors& states) {
  const Tensors gates = gates_of(from_input + from_state, 4);
  const Tensor &input = gates[0], &forget = gates[1], &candidate = gates[2], &output = gates[3];
  const Tensor cell = sigmoid(forget) * states[1] + sigmoid(input) * tanh(candidate);
  return {sigmoid(output) * tanh(cell), cell};
}

Tensors next_gru_states(const Tensor& from_input, const Tensor& from_state, const Tensors& states) {
  const Tensors x = gates_of(from_input, 3), h = gates_of(from_state, 3);
  const Tensor reset = sigmoid(x[0] + h[0]), update = sigmoid(x[1] + h[1]), candidate = tanh(x[2] + reset * h[2]);
  return {candidate + update * (states[0] - candidate)};
}

std::string bad_length(std::int64_t index, std::int64_t size) {
  return fmt::format("expected lengths from 0 to {}, got {}", size - 1, index < 0 ? index + size : index);
}

constexpr Cell lstm_cell = {"LSTM", 4, true, next_lstm_states, {"LSTM", bad_length}};
constexpr Cell gru_cell = {"GRU", 3, false, next_gru_states, {"GRU", bad_length}};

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

/// [length, N, 1]: whether each position belongs to its sequence. Nothing, if no lengths are given.
Tensor positions_within(const Cell& cell, const Tensor& lengths, const Tensor& x, bool has_batch) {
  if (!holds_value(lengths)) return {};
  const Shape wanted = has_batch ? Shape(x.size(1)) : Shape();
  if (lengths.shape() != wanted || is_floating(lengths.dtype()) || lengths.dtype() == DType::boolean)
    fail(cell.op, "expected integer lengths of shape {}, got {}", wanted, type_of(lengths));
  const std::int64_t choices = x.size(0) + 1;
  const Tensor checked =
      take(arange(choices), 0, flatten(label_indices(cell.op, lengths, choices)), &cell.length_check);
  return reshape(arange(x.size(0)), {-1, 1, 1}) < unsqueeze(checked, 1);
}

/// One layer in one direction, over x [length, N, in]. Takes `states` to the end, and returns every hidden state.
Tensor run_pass(const Cell& cell, std::span<const Parameter> weights, const Tensor& x, const Tensor& is_within,
                bool is_backwards, Tensors& states) {
  Tensor outer_bias = weights[input_bias], inner_bias = weights[state_bias];
  if (cell.adds_sums && !is_left_out(outer_bias)) outer_bias += std::exchange(inner_bias, zeros(0));
  Tensors inputs = {linear_map(cell.op, x, weights[input_weight], outer_bias)};
  if (holds_value(is_within)) inputs.push_back(is_within);
  const Tensor weight = weights[state_weight];
  for (Tensor& state : states) state = as_dtype(state, promote(state.dtype(), inputs[0].dtype()));
  const auto turn = [&](const Tensors& last, const Tensors& in) -> Scanned {
    Tensors next = cell.next(in[0], linear_map(cell.op, last[0], weight, inner_bias), last);
    for (std::size_t i = 0; i < next.size() && in.size() > 1; ++i) next[i] = where(in[1], next[i], last[i]);
    return {next, {next[0]}};
  };
  const Scanned all = scan(turn, states, inputs, {.reverse = is_backwards});
  states = all.carry;
  return holds_value(is_within) ? where(is_within, all.outputs[0], 0) : all.outputs[0];
}

/// The output, and then the last states.
Tensors run_layers(const Cell& cell, const Parameters& weights, const RecurrentOptions& options, bool is_training,
                   const Tensor& input, Tensors first_states, const Tensor& lengths) {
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
  DType state_dtype = promote(dtype, weights[state_weight].dtype());
  for (const Tensor& state : first_states) {
    if (holds_value(state) && state.shape() != state_shape)
      fail(cell.op, "expected a state of shape {}, got {}", state_shape, state.shape());
    if (holds_value(state)) state_dtype = promote(state_dtype, state.dtype());
  }
  for (Tensor& state : first_states)
    state = holds_value(state) ? as_dtype(reshape(state, stacked), state_dtype) : zeros(stacked, state_dtype);
  const Tensor is_within = positions_within(cell, lengths, x, has_batch);
  // Whatever the padding holds, NaN too, must not reach a weight's gradient.
  if (holds_value(is_within)) x = where(is_within, x, 0);

  std::vector<Tensors> last_states(first_states.size());
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    if (layer > 0 && is_training) x = dropout(x, options.dropout);
    Tensors outputs;
    for (std::int64_t pass = layer * directions; pass < (layer + 1) * directions; ++pass) {
      Tensors states = first_states;
      for (Tensor& state : states) state = select(state, 0, pass);
      outputs.push_back(
          run_pass(cell, std::span(weights).subspan(pass * weights_in_a_pass), x, is_within, !outputs.empty(), states));
      for (std::size_t i = 0; i < states.size(); ++i) last_states[i].push_back(states[i]);
    }
    x = outputs.size() == 1 ? outputs[0] : concat(outputs, 2);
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

LSTMResult LSTM::operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell, const Tensor& lengths) const {
  const LayerScope scope("LSTM", *this);
  const Tensors results = run_layers(lstm_cell, weights_, options_, is_training(), x, {hidden, cell}, lengths);
  return {results[0], results[1], results[2]};
}

GRU::GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options)
    : weights_(drawn_weights(gru_cell, in, hidden, options,
                             [&](const std::string& name, const Parameter& weight) { return add(name, weight); })),
      options_(options) {}

GRUResult GRU::operator()(const Tensor& x, const Tensor& hidden, const Tensor& lengths) const {
  const LayerScope scope("GRU", *this);
  const Tensors results = run_layers(gru_cell, weights_, options_, is_training(), x, {hidden}, lengths);
  return {results[0], results[1]};
}

}  // namespace weft::nn

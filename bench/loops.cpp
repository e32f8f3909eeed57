// Recurrences. loops.py has their twins.
#include "bench/passes.hpp"

namespace weft::bench {
namespace {

/// So that the weights can be compared with PyTorch's after any number of steps.
constexpr double no_learning = 0;

/// One call trains on that many different lengths in turn.
template <class Layer>
Pass recurrent_pass(const Tensors& in, std::int64_t lengths) {
  const Layer layer(in[0].size(2), in[1].size(2), {.num_layers = 2});
  std::vector<Tensors> batches;

  for (std::int64_t i = 0; i < lengths; ++i) {
    const std::int64_t length = in[0].size(0) - 2 * (17 * i % lengths);
    eval(batches.emplace_back(Tensors{slice(in[0], 0, 0, length), slice(in[1], 0, 0, length)}));
  }
  const auto next = std::make_shared<std::size_t>(0);
  Pass pass = adam_step(
      in, with_shared_weights(layer.parameters()),
      [=] {
        const Tensors& batch = batches[(*next)++ % batches.size()];
        return mse_loss(layer(batch[0]).output, batch[1]);
      },
      no_learning);
  pass.run = [next, step = pass.run, count = batches.size()] {
    for (*next = 0; *next < count;) step();
    return Tensors{};
  };
  return pass;
}

/// Fits the stiffnesses and the damping of a chain of masses. in[0] has their first places, and in[1] their path.
Pass springs_pass(const Tensors& in, bool is_unrolled) {
  const Parameter stiffness(ones(in[0].numel() - 1)), damping(full({}, 0.1));
  const auto turn = [=](const Tensors& state, const Tensors&) -> Scanned {
    const Tensor tension = stiffness * diff(state[0]);
    const Tensor velocity = state[1] + 0.01 * (pad(tension, 0, 1) - pad(tension, 1, 0) - damping * state[1]);
    const Tensor places = state[0] + 0.01 * velocity;
    return {{places, velocity}, {places}};
  };
  const auto loss = [=] {
    Tensors state = {in[0], zeros_like(in[0])}, path;
    if (!is_unrolled) return mse_loss(scan(turn, state, {}, {.steps = in[1].size(0)}).outputs[0], in[1]);
    for (std::int64_t step = 0; step < in[1].size(0); ++step) {
      state = turn(state, {}).carry;
      path.push_back(state[0]);
    }
    return mse_loss(stack(path), in[1]);
  };
  return adam_step(in, {stiffness, damping}, loss, no_learning);
}

}  // namespace

Pass loop_pass(const cases::Case& workload) {
  const Tensors in = workload.numbered("in");
  if (!workload.options.contains("lengths")) return springs_pass(in, workload.options.contains("unrolled"));
  return workload.name.starts_with("gru") ? recurrent_pass<nn::GRU>(in, workload.list("lengths")[0])
                                          : recurrent_pass<nn::LSTM>(in, workload.list("lengths")[0]);
}

}  // namespace weft::bench

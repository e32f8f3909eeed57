#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

constexpr nn::RecurrentOptions deep = {
    .num_layers = 2, .batch_first = true, .bidirectional = true, .dtype = DType::f64};

/// `run` gives the output and then the states.
void check_lengths(const nn::Module& layer, const std::function<Tensors(const Tensor&, const Tensor&)>& run) {
  const std::vector<std::int64_t> lengths = {5, 2, 1, 0};
  const Tensor counts = from_data(lengths, 4), data = evaluated(randn({4, 5, 3}, DType::f64));
  const Tensors padded = run(where(reshape(arange(5), {5, 1}) < reshape(counts, {4, 1, 1}), data, NAN), counts);
  Tensor loss = zeros({}, DType::f64), expected_loss = loss;
  for (const Tensor& result : padded) loss += sum(square(result));
  for (std::int64_t i = 0; i < 3; ++i) {
    const Tensors alone = run(slice(select(data, 0, i), 0, 0, lengths[i]), {});
    check_close(select(padded[0], 0, i), pad(alone[0], {0, 0}, {5 - lengths[i], 0}), 1e-12);
    for (std::size_t k = 1; k < alone.size(); ++k) check_close(select(padded[k], 1, i), alone[k], 1e-12);
    for (const Tensor& result : alone) expected_loss += sum(square(result));
  }
  const Tensors slopes = grad(loss, layer.parameters()), expected = grad(expected_loss, layer.parameters());
  eval(slopes);
  eval(expected);
  for (std::size_t i = 0; i < slopes.size(); ++i) check_close(slopes[i], expected[i], 1e-12);

  check_error([&] { eval(run(data, counts + 1)); }, {"lengths from 0 to 5, got 6"});
  check_error([&] { eval(run(data, counts - 1)); }, {"lengths from 0 to 5, got -1"});
  check_error([&] { run(data, ones(4)); }, {"integer lengths of shape [4], got f32[4]"});
}

TEST_CASE("with lengths, each padded sequence gives what it would alone") {
  const nn::LSTM lstm(3, 6, deep);
  check_lengths(lstm, [&](const Tensor& x, const Tensor& lengths) -> Tensors {
    const auto [output, hidden, cell] = lstm(x, {}, {}, lengths);
    return {output, hidden, cell};
  });
  const nn::GRU gru(3, 6, deep);
  check_lengths(gru, [&](const Tensor& x, const Tensor& lengths) -> Tensors {
    const auto [output, hidden] = gru(x, {}, lengths);
    return {output, hidden};
  });
}

TEST_CASE("an LSTM's step has one plan for each length, from the first step on") {
  const nn::LSTM lstm(16, 64);
  Adam adam(lstm.parameters());
  const auto plans_for = [&](std::int64_t length) {
    const Tensor x = evaluated(rand({length, 8, 16}));
    const std::int64_t before = stats().plans_built;
    adam.step(mean(square(lstm(x).output)));
    return stats().plans_built - before;
  };
  plans_for(7);
  CHECK(plans_for(7) == 0);
  CHECK(plans_for(300) == 1);
}

}  // namespace
}  // namespace weft::test

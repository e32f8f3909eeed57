// Lesson 7. Fitting a differential equation through scan.
// Hares and lynxes follow the Lotka-Volterra equations. From noisy counts of both, we recover the four rates.
#include <iostream>

#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr std::int64_t steps = 400;
constexpr double dt = 0.02;

// The state has the logarithms of the two populations, so they stay positive. Rates are [2, 2]: each population's own
// growth, and what each member of the other adds to that.
Tensor slope_at(const Tensor& state, const Tensor& rates) {
  return select(rates, 1, 0) + select(rates, 1, 1) * flip(exp(state), 0);
}

// The state after each step: [steps, 2].
Tensor path_from(const Tensor& start, const Tensor& rates) {
  // It is called once, to build the graph of one step. `rates` is captured, and still gets its gradient.
  const auto midpoint_step = [&](const Tensors& carry, const Tensors&) -> Scanned {
    const Tensor halfway = carry[0] + dt / 2 * slope_at(carry[0], rates);
    const Tensor next = carry[0] + dt * slope_at(halfway, rates);
    return {.carry = {next}, .outputs = {next}};
  };
  return scan(midpoint_step, {start}, {}, {.steps = steps}).outputs[0];
}

}  // namespace

int main() {
  manual_seed(0);
  const Tensor start = log(tensor({3, 1}, 2)), truth = tensor({1.1, -0.6, -0.9, 0.4}, {2, 2});
  const Tensor counts = path_from(start, truth) + 0.05 * randn({steps, 2});
  eval({start, counts});

  const Parameter rates(tensor({1, -0.5, -1, 0.5}, {2, 2}));
  Adam adam({rates}, {.learning_rate = 0.01});
  const auto loss = [&] { return mse_loss(path_from(start, rates), counts); };
  for (int step = 0; step < 1000; ++step) adam.step(loss());

  // The gradient is a second loop, which runs backwards.
  std::cout << explain(adam, loss()) << "\ntrue rates\n" << truth << "\nfitted rates\n" << rates.value() << '\n';
  return allclose(rates.value(), truth, 0.05) ? 0 : 1;
}

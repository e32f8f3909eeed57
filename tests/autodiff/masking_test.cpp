// What was masked out does no harm, whatever its slope.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

using X = const Tensor&;

TEST_CASE("a zero cotangent gives zero through every elementwise op, to order 3") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const std::vector<Tensor (*)(X, X)> ops = {
      [](X a, X b) { return sqrt(a) + log(b); },
      [](X a, X b) { return exp(a) + sin(b) + cos(b); },
      [](X a, X b) { return tanh(a) + sigmoid(b); },
      [](X a, X b) { return gelu(a) + softplus(b); },
      [](X a, X b) { return abs(a) * leaky_relu(b); },
      [](X a, X b) { return square(a) * b; },
      [](X a, X b) { return a / b; },
      [](X a, X b) { return pow(a, b); },
      [](X a, X b) { return square(remainder(a, b)); },
      [](X a, X b) { return minimum(a, b) * maximum(a, b) * clamp(a, b, 5); },
  };
  const Tensor odd = tensor({0, -1, 1e30, INFINITY, -INFINITY, NAN}, 6);
  const auto with_good_one = [](X pairs, double good) { return track(concat({flatten(pairs), full(1, good)})); };
  const Tensor a = with_good_one(expand(odd, {6, 6}), 1.25), b = with_good_one(transpose(expand(odd, {6, 6})), 0.75);
  const Tensor good_a = track(full(1, 1.25)), good_b = track(full(1, 0.75));
  for (std::size_t i = 0; i < ops.size(); ++i) {
    Tensor masked = sum(where(equal(arange(37), 36), ops[i](a, b), 0)), alone = sum(ops[i](good_a, good_b));
    for (int order = 1; order <= 3; ++order) {
      INFO("op " << i << ", order " << order);
      const Tensors actual = grad(masked, {a, b}), expected = grad(alone, {good_a, good_b});
      for (const int k : {0, 1}) check_close(actual[k], pad(expected[k], 36, 0), 1e-5);
      masked = sum(actual[0] + actual[1]);
      alone = sum(expected[0] + expected[1]);
    }
  }
}

TEST_CASE("the derivative in a zero cotangent is still the slope") {
  const Tensor x = track(tensor({0, 4}, 2)), cotangent = track(zeros(2));
  const auto root = [](const Tensors& in) { return where(in[0] > 0, sqrt(in[0]), 0); };
  check_values(grad(sum(root({x})), {x})[0], {0, 0.25});
  check_values(jvp(root, {x}, {ones(2)}), {0, 0.25});
  check_values(grad(sum(vjp(x * x * x, {x}, cotangent)[0]), {cotangent})[0], {0, 48});
  // At the minimum, every cotangent inside is 0.
  const Tensor at_minimum = track(tensor({4}, 1));
  const Tensor slope = grad(sum(square(sqrt(at_minimum) - 2)), {at_minimum})[0];
  check_values(grad(sum(slope), {at_minimum})[0], {0.125});
}

TEST_CASE("a cotangent that is not zero still shows a bad slope") {
  const Tensor x = track(tensor({0, -1}, 2));
  check_values(grad(sum(sqrt(x)), {x})[0], {INFINITY, NAN});
  check_values(grad(sum(x * zeros(2) * NAN), {x})[0], {NAN, NAN});
  check_values(zeros(1) * INFINITY, {NAN});
}

TEST_CASE("a loss over a depth map skips its holes") {
  const Tensor x = track(tensor({1, 2, 3}, 3)), target = tensor({0, NAN, INFINITY}, 3);
  check_values(grad(masked_mean(square(x - target), is_finite(target)), {x})[0], {2, 0, 0});
  check_values(grad(masked_mean(abs(log(x / target)), equal(arange(3), 3) | (x < 0)), {x})[0], {0, 0, 0});
}

TEST_CASE("a masked sample sends nothing, even beside a hole") {
  const SampleOptions options = {.mode = GENERATE(Mode::linear, Mode::cubic),
                                 .impl = GENERATE(Impl::fused, Impl::composed)};
  const Tensor ramp = reshape(arange(400, DType::f32), {1, 1, 20, 20}), flow = track(full({1, 2, 20, 20}, 0.25));
  const Tensor holed = flow_sample(mask_fill(ramp, equal(ramp, 210), NAN), flow, options);
  const Tensor is_known = evaluated(is_finite(holed));
  check_close(grad(masked_mean(holed, is_known), {flow})[0],
              grad(masked_mean(flow_sample(ramp, flow, options), is_known), {flow})[0], 1e-5);
}

TEST_CASE("masked classes and ignored rows cost nothing and send nothing") {
  const Tensor logits = track(tensor({0, 0, -INFINITY}, {1, 3}));
  const Tensor loss = cross_entropy(logits, tensor({0.75, 0.25, 0}, {1, 3}));
  check_values(loss, {std::log(2)}, 1e-6);
  check_values(grad(loss, {logits})[0], {-0.25, 0.25, 0}, 1e-6);

  const double bad = GENERATE(-INFINITY, INFINITY, NAN);
  const Tensor rows = track(tensor({0, 0, bad, bad}, {2, 2}));
  const Tensor slopes = grad(cross_entropy(rows, tensor({0, -100}, 2, DType::i64)), {rows})[0];
  check_values(slopes, {-0.5, 0.5, 0, 0}, 1e-6);
  check_values(grad(select(flatten(slopes), 0, 0), {rows})[0], {0.25, -0.25, 0, 0}, 1e-6);
}

}  // namespace
}  // namespace weft::test

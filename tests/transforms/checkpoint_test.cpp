#include "support/tensors.hpp"

namespace weft::test {
namespace {

void check_all_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) check_close(actual[i], expected[i], tolerance);
}

TEST_CASE("a checkpoint replays its draws without calling the function, and reaches what that captures") {
  const nn::Linear layer(5, 5, {.dtype = DType::f64});
  const Tensor x = track(randn({4, 5}, DType::f64)), captured = sin(x);
  int calls = 0;
  const Function block = [&](const Tensors& in) {
    ++calls;
    return dropout(tanh(layer(in[0] * in[1])), 0.5) * captured + in[2];
  };
  const auto derivatives = [&](const Function& f) {
    manual_seed(1);
    const Tensor loss = sum(square(f({x, x, arange(5)})));
    Tensors results = grad(loss, {x, captured, layer.weight, layer.bias});
    results.push_back(grad(sum(square(results[0])), {layer.weight})[0]);
    results.push_back(loss);
    return results;
  };
  const Tensors replayed = derivatives(checkpoint(block));
  CHECK(calls == 1);
  check_all_close(replayed, derivatives(block), 1e-12);
  check_all_close(derivatives(checkpoint(checkpoint(block))), derivatives(block), 1e-12);
}

TEST_CASE("a checkpoint may return its input, ignore it, or read values") {
  const Tensor x = track(tensor({1, 2}, 2)), other = track(tensor({3, 4}, 2));
  const auto slope = [&](const Function& f) { return grad(sum(checkpoint(f)({x})), {x})[0]; };
  check_values(slope([](const Tensors& in) { return in[0]; }), {1, 1});
  check_values(slope([&](const Tensors&) { return other * 2; }), {0, 0});
  check_values(slope([](const Tensors& in) { return in[0] > 0; }), {0, 0});
  check_values(slope([](const Tensors& in) { return evaluated(square(in[0])) * evaluated(detach(in[0]) + 1); }),
               {4, 12});
}

TEST_CASE("checkpoint composes with vmap and jacobian") {
  const Tensor w = track(randn({3, 3}, DType::f64)), x = track(randn({4, 3}, DType::f64));
  const Function f = [&](const Tensors& in) { return sin(matmul(w, exp(in[0]))); };
  const auto gradients = [&](const Function& whole) { return grad(sum(square(whole({x}))), {w, x}); };
  check_all_close(gradients(vmap(checkpoint(f))), gradients(vmap(f)), 1e-12);
  check_all_close(gradients(checkpoint(vmap(f))), gradients(vmap(f)), 1e-12);
  check_all_close(jacobian(checkpoint(f), {select(x, 0, 0)}), jacobian(f, {select(x, 0, 0)}), 1e-12);
}

TEST_CASE("a replayed draw is mapped only if its original is") {
  Tensor dropped;
  const Function f = checkpoint([&](const Tensors& in) { return dropped = dropout(in[0], 0.5); });
  const Tensor matrix = jacobian(f, {ones(40)})[0];
  check_close(matrix, eye(40, 40) * dropped);
  const Tensor both = vmap([&](const Tensors& in) {
    const Tensor y = f(in);
    return stack({y, grad(sum(y), in)[0]});
  })({ones({3, 40})});
  check_close(select(both, 1, 1), select(both, 1, 0));
}

TEST_CASE("BatchNorm in a checkpoint updates once") {
  const nn::BatchNorm layer(1);
  const Tensor y = checkpoint([&](const Tensors& in) { return layer(in[0]); })({tensor({1, 3}, {2, 1})});
  Sgd(layer.parameters()).step(sum(y * tensor({1, 2}, {2, 1})));
  CHECK(layer.running_mean.value().is_evaluated());
  check_values(layer.running_mean, {0.2}, 1e-6);
  check_values(layer.num_batches_tracked, {1});
}

TEST_CASE("an intermediate inside a checkpoint has its gradient") {
  Tensor inner;
  const Tensor x = track(ones(1));
  const Tensor y = checkpoint([&](const Tensors& in) { return square(inner = 2 * in[0]); })({x});
  check_values(concat(grad(sum(y), {inner, x})), {4, 8});
}

struct Residual : nn::Module {
  explicit Residual(const nn::Sequential& steps) : branch(add("branch", steps)) {}
  Tensor operator()(const Tensor& x) const { return x + 0.1 * branch(x); }
  nn::Sequential branch;
};

TEST_CASE("64 convolution blocks in 8 checkpoints take at most a third of the memory") {
  const bool normalises = GENERATE(false, true), is_residual = GENERATE(false, true);
  std::vector<nn::Sequential> segments(8);
  Parameters parameters;
  for (nn::Sequential& segment : segments) {
    for (int block = 0; block < 8; ++block) {
      const nn::Conv layer(8, 8, {3, 3}, {.padding = 1});
      nn::init::kaiming_normal(layer.weight);
      nn::Sequential branch(layer);
      if (normalises) branch.append(nn::BatchNorm(8));
      branch.append(relu);
      is_residual ? segment.append(Residual(branch)) : segment.append(branch);
      for (const Parameter& parameter : branch.parameters()) parameters.push_back(parameter);
    }
  }
  const Tensor image = evaluated(randn({4, 8, 64, 64}));
  const auto gradients = [&](bool is_checkpointed) {
    Tensor x = image;
    for (const nn::Sequential& segment : segments) {
      const Function f = [&](const Tensors& in) { return segment(in[0]); };
      x = (is_checkpointed ? checkpoint(f) : f)({x});
    }
    return grad(mean(square(x)), parameters);
  };
  const Tensors plain = gradients(false), replayed = gradients(true);
  // The replay goes first, while the parameters are still to be drawn, as they are in a first step.
  const std::int64_t saved = cost_of(replayed).peak_bytes, held = cost_of(plain).peak_bytes;
  CHECK(3 * saved <= held);
  check_close(replayed[0], plain[0], 1e-3);
}

}  // namespace
}  // namespace weft::test

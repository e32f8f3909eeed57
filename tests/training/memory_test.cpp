// Being lazy costs at most some tens of megabytes over being eager.
#include "states.hpp"

namespace weft::test {
namespace {

constexpr std::int64_t allowed_bytes = 40'000'000;

struct Step {
  Tensor logits, labels, loss;
};

/// The memory that is left after 200 steps of a model of 0.55 MB.
std::int64_t bytes_after_training(const std::function<void(const Step&)>& note) {
  const std::int64_t before = stats().live_bytes;
  const nn::Sequential net(nn::Linear(256, 512), relu, nn::Linear(512, 10));
  Adam adam(net.parameters());
  for (int i = 0; i < 200; ++i) {
    const Tensor logits = net(evaluated(randn({32, 256}))), labels = evaluated(randint(0, 10, 32));
    const Tensor loss = cross_entropy(logits, labels);
    adam.step(loss);
    note({logits, labels, loss});
  }
  return stats().live_bytes - before;
}

TEST_CASE("bookkeeping keeps no copy of the model for each step") {
  Tensors history;
  Tensor total = zeros({}), rows = zeros({}, DType::i64);
  CHECK(bytes_after_training([&](const Step& step) { history.push_back(step.loss); }) < 5'000'000);
  CHECK(history[0].item() > 0);

  double expected = 0;
  CHECK(bytes_after_training([&](const Step& step) {
          total += step.loss;
          expected += step.loss.item();
        }) < allowed_bytes);
  check_values(total, {expected}, 1e-5);

  CHECK(bytes_after_training([&](const Step& step) { rows += sum(argmax(step.logits, 1) + step.labels >= 0); }) <
        allowed_bytes);
  check_values(rows, {200 * 32});
}

TEST_CASE("predictions do not keep their batches") {
  const bool has_tape = GENERATE(true, false);
  const std::int64_t before = stats().live_bytes;
  const nn::Linear net(50000, 2);
  const NoGradScope scope(!has_tape);
  Tensors predictions;
  for (int i = 0; i < 100; ++i) {
    const Tensor prediction = net(evaluated(full({8, 50000}, i) + 0 * rand({8, 50000})));
    predictions.push_back(has_tape ? detach(prediction) : prediction);
  }
  CHECK(stats().live_bytes - before < allowed_bytes);
  check_close(predictions[3], net(full({8, 50000}, 3)), 1e-4);
}

TEST_CASE("predictions that are half the size of their batches do not keep them either") {
  const nn::Linear net(64, 32);
  const NoGradScope inference;
  Tensors predictions;
  const std::int64_t before = stats().live_bytes;
  for (int i = 0; i < 150; ++i) predictions.push_back(net(evaluated(rand({4096, 64}))));
  CHECK(stats().live_bytes - before < std::int64_t{150} * 4096 * 32 * 4 + allowed_bytes);
}

TEST_CASE("a long simulation keeps its gradient") {
  const Tensor start = track(ones({}, DType::f64));
  Tensor x = start;
  for (int i = 0; i < 60'000; ++i) x = x + 1;
  check_values(grad(x, {start})[0], {1});
}

TEST_CASE("a NoGradScope turns the tape off until it ends") {
  const Parameter p(ones(1));
  Tensor inside;
  {
    const NoGradScope inference;
    inside = sum(2 * p);
    CHECK(!inside.is_tracked());
    const NoGradScope exception(false);
    check_values(grad(sum(3 * p), Parameters{p})[0], {3});
  }
  check_error([&] { grad(inside, Parameters{p}); }, {"grad", "NoGradScope"});
  check_values(grad(sum(inside * p), Parameters{p})[0], {2});
}

}  // namespace
}  // namespace weft::test

// What is kept, what is computed again, and how much is held at once.
#include "backends/cpu/device.hpp"
#include "backends/plan/plan.hpp"
#include "backends/plan/snapshot.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

constexpr std::int64_t megabyte = 1'000'000;

TEST_CASE("reading a rollout at every step takes a few kernels a step") {
  const Parameter w(evaluated(rand({64, 64}) / 32));
  Tensor y = evaluated(rand({64, 64}));
  for (int step = 0; step < 100; ++step) {
    y = tanh(matmul(y, w));
    CHECK(cost_of({sum(y)}).kernels <= 6);
  }
}

TEST_CASE("the features of a fixed backbone are computed twice at most") {
  const nn::Conv backbone(3, 16, {3, 3});
  const nn::Linear head(16, 10);
  const Tensor features = mean(relu(backbone(evaluated(rand({256, 3, 16, 16})))), {2, 3});
  Adam adam(head.parameters());
  const std::int64_t before = stats().native_kernels;
  for (const Tensors& batch : batches({features, zeros(256, DType::i64)}, 32)) {
    adam.step(cross_entropy(head(batch[0]), batch[1]));
  }
  CHECK(stats().native_kernels - before <= 2);
}

TEST_CASE("a broadcast that is read again is not stored") {
  const Tensor column = evaluated(rand({3000, 1})), row = evaluated(rand({1, 3000}));
  const Tensor distance = abs((GENERATE(false, true) ? track(column) : column) - row);
  for (const int axis : {0, 1, 0}) CHECK(cost_of({min(distance, axis)}).peak_bytes < 2 * megabyte);
}

TEST_CASE("a moving average that is never read keeps no history") {
  const Parameter weight(randn({128, 128}));
  Parameter average(zeros({128, 128}));
  Sgd sgd({weight});
  const std::int64_t before = stats().live_bytes;
  for (int step = 0; step < 100; ++step) {
    sgd.step(mean(square(weight)));
    average.assign(0.99 * average.value() + 0.01 * weight.value());
  }
  CHECK(stats().live_bytes - before < megabyte);
}

TEST_CASE("a sum of many warps holds a few at a time, in either direction") {
  const Tensor image = track(evaluated(rand({1, 1, 512, 512})));
  Tensor total = zeros(image.shape());
  for (int i = 0; i < 100; ++i) {
    total += affine_sample(image, tensor({1, 0, i * 1e-3, 0, 1, 0}, {1, 2, 3}), {512, 512});
  }
  CHECK(cost_of({total}).peak_bytes < 20 * megabyte);
  CHECK(cost_of(grad(sum(square(total)), {image})).peak_bytes < 20 * megabyte);
}

TEST_CASE("max_pool of integers stores no windows") {
  const Tensor image = evaluated(cast(255 * rand({1, 1, 256, 256}), GENERATE(DType::u8, DType::i32, DType::i64)));
  const PoolOptions options = {.stride = 1, .padding = 7};
  const Tensor pooled = max_pool(image, 15, options);
  CHECK(cost_of({pooled}).peak_bytes < 5 * megabyte);
  check_close(cast(pooled, DType::f32), max_pool(cast(image, DType::f32), 15, options));
}

TEST_CASE("a plan counts its kernels' tables, and holds equal programs once") {
  const auto plan_of = [](const Tensor& output) {
    return plan::make_plan(plan::Snapshot(Tensors{output}, Backend::cpu).graph(), cpu::device());
  };
  // Four weights of four bytes for each result.
  CHECK(plan_of(resize(evaluated(rand({1, 1, 100})), 100'000, {.mode = Mode::cubic})).held_bytes > 1'600'000);

  const Tensor w = evaluated(rand({24, 24}));
  Tensor state = evaluated(rand({8, 24}));
  for (int step = 0; step < 100; ++step) state = layer_norm(tanh(matmul(state, w)));
  CHECK(plan_of(state).held_bytes < megabyte);
}

}  // namespace
}  // namespace weft::test

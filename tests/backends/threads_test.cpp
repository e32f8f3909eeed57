#include <atomic>
#include <cfenv>
#include <cmath>
#include <thread>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

/// Runs `work(0)` to `work(3)` at once, and counts those that return true. Catch2's checks are not thread-safe.
int successes_in_four_threads(const std::function<bool(int)>& work) {
  std::atomic<int> successes = 0;
  std::vector<std::jthread> threads(4);
  for (int i = 0; i < 4; ++i) threads[i] = std::jthread([&, i] { successes += work(i) ? 1 : 0; });
  threads.clear();
  return successes;
}

TEST_CASE("four threads build, differentiate and evaluate over shared inputs", "[threads]") {
  std::mt19937 random(8);
  const Tensor data = uniform(random, {200, 200}, DType::f64);
  const auto slope = [](const Tensor& w, const Tensor& shared, int scale) {
    const Tensor image = reshape(tanh(matmul(w, shared)) * scale, {1, 1, 200, 200});
    return grad(sum(square(affine_sample(image, reshape(eye(2, 3) * 0.9, {1, 2, 3}), {150, 150}))), {w})[0];
  };
  const Tensor unit = slope(track(data / 9), sin(data), 1);
  eval({unit});
  int right = 0;
  for (int round = 0; round < 5; ++round) {
    const Tensor w = track(data / 9);
    const Tensor shared = sin(data);
    right += successes_in_four_threads([&](int thread) {
      const int scale = thread + 1;
      const Tensor result = slope(w, shared, scale) / (scale * scale);
      eval({result, shared});
      return relative_error(result, unit) < 1e-12;
    });
  }
  CHECK(right == 20);
}

TEST_CASE("threads train models of their own on shared data, while the thread count changes", "[threads]") {
  std::mt19937 random(9);
  const Tensor images = uniform(random, {8, 2, 48, 48});
  const auto train = [&] {
    manual_seed(1);
    const nn::Conv layer(2, 2, {3, 3}, {.same = true});
    Adam adam(layer.parameters());
    for (const Tensors& batch : batches({images}, 4)) {
      const Tensor warped = flow_sample(batch[0], layer(batch[0]));
      adam.step(mean(max_pool(square(resize(warped, {64, 64})), 2)));
    }
    return layer.weight.value();
  };
  const Tensor expected = train();
  CHECK(successes_in_four_threads([&](int thread) {
          set_num_threads(thread + 1);
          return relative_error(train(), expected) == 0;
        }) == 4);
}

TEST_CASE("one thread's errors and assignments leave the others unharmed", "[threads]") {
  constexpr std::int64_t count = 200'000;
  const Tensor table = cast(arange(count), DType::f64);
  Parameter shared(ones(count));
  CHECK(successes_in_four_threads([&](int thread) {
          bool is_right = true;
          for (int round = 0; round < 5; ++round) {
            Parameter(shared).assign(full(count, thread + 1));
            const Tensor value = shared;
            is_right &= (max(value) - min(value)).item() == 0;
            try {
              // Only the first thread's indices are all in range.
              is_right &= max(gather(table, 0, arange(count) + thread)).item() == count - 1 && thread == 0;
            } catch (const Error&) {
              is_right &= thread != 0;
            }
          }
          return is_right;
        }) == 4);
}

TEST_CASE("every task rounds as the calling thread does") {
  const auto nudged = [] { return min(cast(arange(1'000'000) >= 0, DType::f32) + 0x1p-30); };
  CHECK(nudged().item() == 1);
  const Tensor pending = nudged();
  std::fesetround(FE_UPWARD);
  eval({pending});
  std::fesetround(FE_TONEAREST);
  CHECK(pending.item() == std::nextafter(1.0F, 2.0F));
}

}  // namespace
}  // namespace weft::test

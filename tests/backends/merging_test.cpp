// Row chains, epilogues, recurrences and values that are made twice, against the reference backend.
#include <cmath>

#include "against_reference.hpp"

namespace weft::test {
namespace {

Tensor rms_norm(const Tensor& x) { return x / sqrt(mean(square(x), -1, true) + 1e-6); }

TEST_CASE("softmax, layer norm and their hand-written kin are one kernel") {
  std::mt19937 random(1);
  const Tensor x = uniform(random, {500, 256});
  for (const Tensor& y : {softmax(x), log_softmax(x), layer_norm(x), rms_norm(x), rms_norm(softmax(x))}) {
    const Stats cost = cost_of({y});
    CHECK(cost.kernels == 1);
    CHECK(cost.native_kernels == 0);
  }
}

TEST_CASE("chained rows are right at any count and length") {
  std::mt19937 random(2);
  for (const Shape& shape : {Shape{2, 3}, Shape{1009, 20}, Shape{7, 11, 333}, Shape{3, 40'000}, Shape{2, 70'000},
                             Shape{9001, 3}, Shape{2, 307, 129}}) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      CAPTURE(shape, dtype);
      const Tensor x = track(uniform(random, shape, dtype, -3, 3)), gain = track(uniform(random, shape[-1], dtype));
      check_against_reference([&] { return with_gradients(softmax(x) * gain, {x, gain}); });
      check_against_reference([&] { return with_gradients(layer_norm(x) * gain + rms_norm(x), {x, gain}); });
    }
  }
}

TEST_CASE("positions, random numbers and indices in a chain count from the whole tensor's start") {
  std::mt19937 random(3);
  const Tensor x = uniform(random, {3, 211, 211}), picks = uniform(random, {3, 211, 5}, DType::i64, -200, 200);
  check_against_reference([&] {
    manual_seed(1);
    const Tensor causal = softmax(mask_fill(x, unsqueeze(arange(211), 1) < arange(211), -HUGE_VAL));
    return Tensors{dropout(causal, 0.25), gather(log_softmax(x), 2, picks), slice(layer_norm(x), 2, 5, 200, 3)};
  });
  CHECK_THROWS_AS(eval({gather(log_softmax(x), 2, picks + 211)}), Error);
}

TEST_CASE("a row that needs other rows is not chained to them") {
  std::mt19937 random(4);
  const Tensor x = uniform(random, {300, 300});
  check_against_reference([&] {
    const Tensor rows = softmax(x);
    return Tensors{softmax(transpose(rows) + rows), layer_norm(flip(rows, 0)), x - transpose(max(x, 1, true)),
                   matmul(rows, rows)};
  });
}

TEST_CASE("a tall MLP is one kernel, and holds no hidden layer") {
  std::mt19937 random(5);
  const Tensor x = uniform(random, {20'000, 8}), first = uniform(random, {70, 8}), second = uniform(random, {70, 3});
  const Tensor bias = uniform(random, 70);
  const auto build = [&] { return Tensors{sigmoid(matmul(tanh(matmul(x, transpose(first)) + bias), second))}; };
  const Stats cost = cost_on_one_thread(build());
  CHECK(cost.kernels == 1);
  CHECK(cost.native_kernels == 0);
  CHECK(cost.peak_bytes < 20'000 * 70 * 4);
  check_against_reference(build);
}

TEST_CASE("attention is right with its products in the chain") {
  std::mt19937 random(6);
  for (const Shape& shape : {Shape{4, 5, 50, 24}, Shape{2, 1, 401, 8}, Shape{17, 2, 128, 33}}) {
    CAPTURE(shape);
    const Tensor q = track(uniform(random, shape)), k = track(uniform(random, shape)),
                 v = track(uniform(random, shape));
    check_against_reference([&] { return with_gradients(matmul(softmax(matmul(q, transpose(k))), v), {q, k, v}); });
  }
}

TEST_CASE("bias, activation and residual run in a product's kernel") {
  std::mt19937 random(7);
  for (const Shape& sides : {Shape{35, 3, 34}, Shape{40, 300, 1100}, Shape{500, 64, 257}, Shape{30, 9000, 40},
                             Shape{1, 200, 3000}, Shape{1700, 100, 1}}) {
    CAPTURE(sides);
    const Tensor a = uniform(random, {sides[0], sides[1]}), b = uniform(random, {sides[1], sides[2]});
    const Tensor bias = uniform(random, sides[2]), skip = uniform(random, {sides[0], sides[2]});
    const auto layer = [&] { return relu(matmul(a, b) + bias) + skip; };
    CHECK(cost_of({layer()}).kernels == 1);
    check_against_reference([&] { return Tensors{layer()}; });
    check_against_reference(
        [&] {
          const Tensor product = matmul(a, b);
          return Tensors{product, sin(product) * skip, product > 0};
        },
        1e-3);
  }
}

TEST_CASE("a power of a product has the same bits for any blocks") {
  std::mt19937 random(10);
  const Tensor a = uniform(random, {40, 64}), b = uniform(random, {64, 2048}), threes = evaluated(full({40, 1}, 3));
  check_against_reference([&] { return Tensors{pow(matmul(a, b), threes)}; });
  check_against_reference([&] { return Tensors{pow(matmul(a, b), 3)}; });
}

TEST_CASE("long attention holds no whole matrix of scores") {
  std::mt19937 random(11);
  const Tensor q = uniform(random, {2, 2000, 8});
  CHECK(cost_on_one_thread({matmul(softmax(matmul(q, transpose(q))), q)}).peak_bytes < 2000 * 2000);
}

TEST_CASE("a value can be made again from a kernel that also checks indices") {
  std::mt19937 random(12);
  const Shape shape = {1 << 16, 16};
  const Tensor x = uniform(random, shape), table = uniform(random, shape), weight = uniform(random, {16, 16});
  const Tensor picks = uniform(random, shape, DType::i64, 0, 16);
  const auto build = [&] {
    const Tensor doubled = x * 2, shifted = doubled + 1, mixed = shifted + gather(table, 1, picks);
    const Tensor early = matmul(shifted, matmul(transpose(shifted), mixed)), later = matmul(early, weight);
    const Tensor small = matmul(weight, matmul(transpose(early), later)) / 1e15;
    return Tensors{doubled, mixed, matmul(small, transpose(shifted))};
  };
  const std::string plan = explain(build());
  CAPTURE(plan);
  CHECK(plan.find("  add\n") != std::string::npos);
  check_against_reference(build, 1e-3);
}

TEST_CASE("a recurrence packs its weight once, and takes its gradient in one product") {
  std::mt19937 random(8);
  for (const std::int64_t width : {64, 100, 300}) {
    CAPTURE(width);
    constexpr int steps = 6;
    const Tensor weight = track(evaluated(uniform(random, {width, width}) / 8)), start = uniform(random, {9, width});
    const auto build = [&] {
      Tensor state = start;
      for (int step = 0; step < steps; ++step) state = tanh(matmul(state, transpose(weight)));
      return with_gradients(state, {weight});
    };
    const std::string plan = explain(build());
    int products = 0;
    for (std::size_t at = 0; (at = plan.find("  matmul  ", at + 1)) != std::string::npos;) ++products;
    CHECK(products == steps + (steps - 1) + 1);
    CHECK(cost_of(build()).native_kernels == 0);
    check_against_reference(build);
  }
}

TEST_CASE("a training step holds one buffer for each layer, not its activation too") {
  std::mt19937 random(9);
  constexpr std::int64_t rows = 32'768, width = 16, layers = 8;
  const Tensor x = uniform(random, {rows, width}), bias = track(uniform(random, width));
  Tensors weights;
  for (int i = 0; i < layers; ++i) weights.push_back(track(evaluated(uniform(random, {width, width}) / 4)));
  const auto build = [&] {
    Tensor hidden = x;
    for (const Tensor& weight : weights) hidden = square(matmul(hidden, weight) + bias) / 2;
    return grad(mean(hidden), weights);
  };
  CHECK(cost_on_one_thread(build()).peak_bytes < (layers + 5) * rows * width * 4);
  check_against_reference(build, 1e-4);
}

}  // namespace
}  // namespace weft::test

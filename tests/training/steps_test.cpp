// Which steps are taken, and what a resumed run remembers.
#include <array>
#include <thread>

#include "states.hpp"

namespace weft::test {
namespace {

TEST_CASE("a part of a loss that is older than its parameter's value throws") {
  Parameter a(ones(1)), b(ones(1));
  Sgd sgd({a, b}, {.learning_rate = 0.1});
  const Tensor twice = 2 * a, first = sum(square(twice) + square(b));
  sgd.step(first);
  check_error([&] { sgd.step(sum(square(twice) + square(b))); }, {"parameter 0", "anew", "detach"});
  check_error([&] { grad(first, Parameters{b}); }, {"grad", "anew"});
  sgd.step(sum(square(detach(twice)) + square(b)));
  check_values(concat({a.value(), b.value()}), {0.2, 0.64}, 1e-6);

  const Tensor before_assign = sum(3 * a);
  const Tensors hoisted = {a};
  a.assign(ones(1));
  check_error([&] { grad(sum(a), hoisted); }, {"grad", "earlier"});
  check_error([&] { grad(before_assign, Parameters{a}); }, {"grad", "anew"});
}

TEST_CASE("two optimisers share a loss, and a head is tuned on features that are computed once") {
  const Parameter body(ones(1)), head(ones(1));
  Sgd of_body({body}, {.learning_rate = 0.1}), of_head({head}, {.learning_rate = 0.1});
  double b = 1, h = 1;
  for (int i = 0; i < 5; ++i) {
    const Tensor loss = sum(body * head);
    of_body.step(loss);
    of_head.step(loss);
    std::tie(b, h) = std::pair(b - 0.1 * h, h - 0.1 * b);
  }
  const Tensor features = 2 * body;
  for (int i = 0; i < 5; ++i) of_head.step(sum(features * head), {features});
  check_values(concat({body.value(), head.value()}), {b, h - b}, 1e-5);
}

TEST_CASE("a detached state is carried between steps") {
  const Parameter w(full(1, 0.5));
  Sgd sgd({w}, {.learning_rate = 0.1});
  Tensor state = ones(1);
  for (int i = 0; i < 2; ++i) {
    state = detach(state) * w;
    sgd.step(sum(state));
  }
  check_values(w.value(), {0.35}, 1e-6);
}

TEST_CASE("a parameter that the loss does not use neither decays nor coasts") {
  const Parameter used(ones(1)), idle(ones(1));
  Adam adam({used, idle}, {.learning_rate = 0.01, .weight_decay = 0.1});
  adam.step(sum(used * idle));
  const Tensor after_one = idle.value();
  for (int i = 0; i < 5; ++i) adam.step(sum(square(used)));
  adam.apply(grad(sum(used), adam.parameters()));
  adam.accumulate(sum(used));
  adam.step();
  check_close(idle.value(), after_one);
  adam.step(sum(used + 0 * idle));
  CHECK(idle.value().item() < after_one.item());
}

TEST_CASE("clip_norm scales the whole gradient, with what was accumulated") {
  const Parameter a(zeros(1)), b(zeros(1));
  Sgd sgd({a, b}, {.learning_rate = 1, .clip_norm = 1});
  sgd.accumulate(sum(3 * a));
  sgd.step(sum(4 * b));
  check_values(concat({a.value(), b.value()}), {-0.6, -0.8}, 1e-5);
  sgd.step(sum(0.5 * a));
  check_values(a.value(), {-1.1}, 1e-5);
  check_error([&] { Adam({a}, {.clip_norm = 0}); }, {"Adam", "clip_norm"});
}

TEST_CASE("a skipped step leaves BatchNorm's statistics alone") {
  const nn::BatchNorm norm(1);
  Adam adam(norm.parameters(), {.skip_non_finite = true});
  const auto overflowing = [&] { return mean(exp(1e3 * norm(tensor({1e6, 3e6}, {2, 1})))); };
  adam.step(overflowing());
  adam.apply(grad(overflowing(), adam.parameters()));
  adam.accumulate(mean(norm(tensor({5, 7}, {2, 1}))));
  adam.step(overflowing());
  CHECK(adam.skipped_steps() == 3);
  check_values(concat({norm.running_mean, norm.running_var}), {0, 1});
  adam.step(mean(norm(tensor({1, 3}, {2, 1}))));
  check_values(concat({norm.running_mean, norm.running_var}), {0.2, 1.1}, 1e-6);
  check_values(norm.num_batches_tracked, {1});
}

TEST_CASE("a bad batch that is discarded does not fail the next") {
  const nn::Embedding table(5, 2);
  const nn::BatchNorm norm(2);
  norm(table(tensor({1, 9}, 2, DType::i64)));
  eval({norm(table(arange(4)))});
  check_close(norm.running_mean, 0.1 * mean(table(arange(4)), 0), 1e-6);
}

TEST_CASE("BatchNorm counts the calls of every thread", "[threads]") {
  const nn::BatchNorm norm(3);
  const Tensor x = evaluated(rand({2, 3, 4, 4}));
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 200; ++i) eval({norm(x)});
    });
  }
  for (std::thread& thread : threads) thread.join();
  check_values(norm.num_batches_tracked, {800});
}

TEST_CASE("a seed reaches the threads that start after it", "[threads]") {
  const auto draws = [](int seed) {
    manual_seed(seed);
    std::array<double, 3> values = {};
    for (const int i : {0, 1}) std::thread([&] { values.at(i) = rand({}).item(); }).join();
    values[2] = rand({}).item();
    return values;
  };
  const auto first = draws(1);
  CHECK(draws(1) == first);
  CHECK(draws(2)[0] != first[0]);
  CHECK((first[0] != first[1] && first[0] != first[2]));
}

TEST_CASE("a resumed optimiser has the options, the accumulated gradients and the frozen flags") {
  Parameter p(ones(1)), frozen(ones(1));
  Sgd first({p, frozen}, {.learning_rate = 0.1, .weight_decay = 1}), resumed({p, frozen});
  frozen.set_frozen(true);
  first.accumulate(sum(p));
  const NamedTensors saved = first.state();
  frozen.set_frozen(false);
  resumed.load_state(saved);
  check_same(resumed.state(), saved);
  resumed.step(sum(p * frozen));
  check_values(concat({p.value(), frozen.value()}), {0.7, 1}, 1e-6);
}

TEST_CASE("a run that had a schedule does not go on without one") {
  const Parameter p(ones(1));
  Sgd first({p}), resumed({p});
  first.set_schedule(warmup_schedule(100));
  resumed.load_state(first.state());
  check_error([&] { resumed.step(sum(p)); }, {"Sgd", "set_schedule"});
  resumed.set_schedule(warmup_schedule(100));
  resumed.step(sum(p));
  check_values(p.value(), {0.9999}, 1e-6);
}

TEST_CASE("a moving average of a module covers its buffers") {
  const nn::BatchNorm norm(1, {.momentum = 1});
  MovingAverage average(norm, 0.5);
  for (const double level : {2, 4}) {
    eval({norm(level + tensor({-1, 1}, {2, 1}))});
    average.update();
  }
  average.swap();
  check_values(norm.running_mean, {3});
  check_values(norm.num_batches_tracked, {2});
  average.swap();
  check_values(norm.running_mean, {4});
}

TEST_CASE("weights never share borrowed memory") {
  std::vector<float> memory = {1};
  const Tensor borrowed = borrow(std::span(memory), {1, 1}, nullptr);
  const Parameter made(borrowed), derived(2 * borrowed);
  Parameter assigned(zeros({1, 1}));
  assigned.assign(borrowed);
  nn::Linear layer(1, 1, {.bias = false});
  layer.load_state({{"weight", borrowed}});
  memory[0] = 9;
  check_values(concat({made.value(), derived.value(), assigned.value(), layer.weight.value()}), {1, 2, 1, 1});
}

}  // namespace
}  // namespace weft::test

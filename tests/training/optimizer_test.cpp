#include <algorithm>
#include <cmath>

#include "states.hpp"
#include "support/tensors.hpp"

using namespace weft;
using namespace weft::test;

TEST_CASE("copies of a parameter share one slot, and an expression keeps the value of its moment") {
  Parameter p(tensor({1, 2}, 2));
  const Parameter copy = p;
  const Tensor before = 2 * copy;
  check_values(grad(sum(p * copy), {p})[0], {2, 4});
  check_values(grad(sum(before), Parameters{p})[0], {2, 2});
  p.assign(arange(2));
  check_close(copy.value(), tensor({0, 1}, 2));
  check_values(before, {2, 4});
  CHECK(Tensor(p).is_tracked());
  CHECK(!p.value().is_tracked());

  check_error([&] { p.assign(ones(3)); }, {"assign", "[2]", "[3]"});
  check_error([&] { p.assign(Tensor()); }, {"assign"});
  check_error([] { return Parameter(arange(2)); }, {"Parameter", "floating"});
  check_error([] { return Parameter(Tensor()); }, {"Parameter"});
}

TEST_CASE("step evaluates the loss and the extras, with the parameters of before") {
  const Parameter single(tensor({3}, 1)), twice(tensor({1}, {}, DType::f64)), unused(ones(2));
  Sgd sgd({single, twice, unused}, {.learning_rate = 0.25});
  const Tensor product = single * twice, loss = sum(square(product));
  sgd.step(loss, {product});
  CHECK(loss.is_evaluated());
  CHECK(product.is_evaluated());
  CHECK(loss.item() == 9);
  check_close(single.value(), tensor({1.5}, 1));
  check_close(twice.value(), tensor({-3.5}, {}, DType::f64));
  check_values(unused.value(), {1, 1});
}

TEST_CASE("a failed step changes nothing") {
  const Parameter p(tensor({1, 2}, 2));
  Adam adam({p});
  adam.step(sum(square(p)));
  const NamedTensors state = adam.state();
  const Tensor value = p.value(), loss = sum(square(p)), bad = index_select(p, 0, tensor({7}, 1, DType::i64));

  check_error([&] { adam.step(loss + sum(bad)); }, {"index_select", "7"});
  check_error([&] { adam.step(loss, {bad}); }, {"index_select"});
  check_error([&] { adam.step(loss, {Tensor()}); }, {"step"});
  check_error([&] { adam.step(square(p)); }, {"step", "[2]"});
  check_error([&] { adam.step(detach(loss)); }, {"step", "tracked"});
  check_error([&] { adam.apply({}); }, {"apply", "1", "0"});
  check_error([&] { adam.apply({ones(3)}); }, {"apply", "[2]", "[3]"});
  check_error([&] { adam.set_learning_rate(NAN); }, {"set_learning_rate"});
  check_same(adam.state(), state);
  check_close(p.value(), value);
  adam.step(loss);
  CHECK(adam.state().at("step").item() == 2);
  check_error([&] { adam.step(loss); }, {"step", "anew"});
}

TEST_CASE("Adam goes on after one huge gradient") {
  for (const auto& [dtype, huge] : {std::pair{DType::f32, 1e20}, {DType::f32, 3e38}, {DType::f64, 1e200}}) {
    const Parameter p(ones(1, dtype));
    Adam adam({p}, {.learning_rate = 0.1});
    adam.apply({full(1, huge, dtype)});
    check_values(p.value(), {0.9}, 1e-6);
    adam.apply({ones(1, dtype)});
    check_values(p.value(), {0.8329942}, 1e-6);
  }
}

TEST_CASE("optimisers refuse bad options") {
  const Parameter p(ones(1));
  check_error([] { Sgd(Parameters{}); }, {"Sgd", "at least one"});
  check_error([&] { Adam({p, p}); }, {"Adam", "once"});
  check_error([&] { Sgd({p}, {.learning_rate = -1}); }, {"Sgd", "learning rate"});
  check_error([&] { Sgd({p}, {.momentum = NAN}); }, {"Sgd", "momentum"});
  check_error([&] { Adam({p}, {.beta2 = 1}); }, {"Adam", "beta2"});
  check_error([&] { Adam({p}, {.epsilon = -1}); }, {"Adam", "epsilon"});
  check_error([&] { Adam({p}, {.weight_decay = INFINITY}); }, {"Adam", "weight decay"});
}

TEST_CASE("an optimiser goes on from a loaded state bit for bit, and loads all or nothing") {
  Parameter p(tensor({1, -2, 3}, 3));
  const auto train = [&](Optimizer& optimizer) {
    for (int i = 0; i < 3; ++i) optimizer.step(sum(sin(p)));
  };
  Adam first({p}, {.learning_rate = 0.1}), second({p});
  train(first);
  const NamedTensors state = first.state();
  const Tensor middle = p.value();
  train(first);
  const Tensor end = p.value();

  const NamedTensors fresh = second.state();
  NamedTensors broken = state;
  broken["step"] = full({}, -1);
  check_error([&] { second.load_state(broken); }, {"load_state", "step", "-1"});
  broken.erase("0.exp_avg");
  check_error([&] { second.load_state(broken); }, {"load_state", "missing '0.exp_avg'"});
  check_same(second.state(), fresh);

  p.assign(middle);
  second.load_state(state);
  train(second);
  check_close(p.value(), end);
}

TEST_CASE("an update is one pass over each parameter") {
  const BackendScope scope(Backend::cpu);
  std::mt19937 random(1);
  const Tensors gradients = {uniform(random, {100, 30}), uniform(random, 2000), uniform(random, {5, 6, 70})};
  const Parameters parameters = {Parameter(gradients[0]), Parameter(gradients[1]), Parameter(gradients[2])};
  Optimizer optimizer = GENERATE(true, false) ? Optimizer(Adam(parameters, {.weight_decay = 0.1}))
                                              : Optimizer(Sgd(parameters, {.momentum = 0.9, .weight_decay = 0.1}));
  optimizer.apply(gradients);
  const std::int64_t before = stats().kernels;
  optimizer.apply(gradients);
  CHECK(stats().kernels - before <= 3);
}

TEST_CASE("10,000 steps with a changing learning rate and minibatch build no plan and keep no memory") {
  manual_seed(1);
  const Tensor x = randn({100, 4}), y = sum(x, 1, true) + 1;
  const nn::Linear model(4, 1);
  Adam adam(model.parameters());
  Stats settled = {};
  int step = 0;
  for (int epoch = 0; epoch < 1000; ++epoch) {
    for (const Tensors& batch : batches({x, y}, 11, epoch % 2 == 0)) {
      adam.set_learning_rate(0.02 / (1 + 0.01 * step++));
      adam.step(mse_loss(model(batch[0]), batch[1]));
    }
    if (epoch == 3) settled = stats();
  }
  CHECK(step == 10000);
  CHECK(stats().plans_built == settled.plans_built);
  CHECK(stats().live_bytes == settled.live_bytes);
  CHECK(mse_loss(model(x), y).item() < 1e-4);
}

TEST_CASE("clip_by_norm scales all gradients together, and only when they are too long") {
  const Tensors clipped = clip_by_norm({tensor({3}, 1), tensor({0, 4}, 2, DType::f64)}, 1);
  check_close(clipped[0], tensor({0.6}, 1), 1e-6);
  check_close(clipped[1], tensor({0, 0.8}, 2, DType::f64), 1e-6);
  check_values(clip_by_norm({tensor({3, 4}, 2)}, 6)[0], {3, 4});
  check_values(clip_by_norm({tensor({3e30, 4e30}, 2)}, 5)[0], {3, 4}, 1e-6);
  check_values(clip_by_norm({zeros(2)}, 0)[0], {0, 0});
  CHECK(clip_by_norm({}, 1).empty());
  check_error([] { clip_by_norm({ones(1)}, NAN); }, {"clip_by_norm"});
  check_error([] { clip_by_norm({arange(1)}, 1); }, {"clip_by_norm", "floating"});
}

TEST_CASE("batches gives every row once, the same rows of each tensor") {
  const bool shuffle = GENERATE(false, true);
  manual_seed(2);
  const Tensor rows = arange(50);
  const Batches epoch = batches({rows, stack({rows, 2 * rows}, 1)}, 16, shuffle);
  CHECK(epoch.size() == 4);
  std::vector<int> seen, sizes;
  for (const Tensors& batch : epoch) {
    check_close(select(batch[1], 1, 1), 2 * batch[0]);
    for (const int row : batch[0].to_vector<int>()) seen.push_back(row);
    sizes.push_back(static_cast<int>(batch[0].size(0)));
  }
  CHECK(sizes == std::vector{16, 16, 16, 2});
  CHECK(std::ranges::is_sorted(seen) == !shuffle);
  std::ranges::sort(seen);
  CHECK(seen == rows.to_vector<int>());

  CHECK(batches({zeros({0, 3})}, 4, shuffle).size() == 0);
  CHECK((*batches({rows}, to_end, shuffle).begin())[0].size(0) == 50);
  check_error([&] { *epoch.end(); }, {"batches", "past"});
  check_error([&] { batches({rows}, 0); }, {"batches", "size"});
  check_error([&] { batches({rows, ones(3)}, 2); }, {"batches", "[50]", "[3]"});
  check_error([&] { batches({ones({})}, 2); }, {"batches", "scalar"});
  check_error([&] { batches({}, 2); }, {"batches"});
}

// Buffers, freezing, lenient loading, accumulation and the other ways in which training keeps state.
#include <cmath>
#include <sstream>

#include "states.hpp"

using namespace weft;
using namespace weft::test;

namespace {

TEST_CASE("running statistics are updated within the step's one plan, in flat memory") {
  const nn::BatchNorm norm(4);
  const nn::Sequential net(nn::Conv(2, 4, {3, 3}), norm, relu);
  Adam adam(net.parameters());
  const Tensor x = evaluated(randn({4, 2, 8, 8}));
  const auto train = [&](int steps) {
    for (int i = 0; i < steps; ++i) adam.step(mean(net(x)));
    return stats();
  };
  const Stats before = train(3), after = train(50);
  CHECK(after.plans_built == before.plans_built);
  CHECK(after.live_bytes == before.live_bytes);
  for (const auto& [name, value] : net.state()) CHECK(value.is_evaluated());
  check_values(norm.num_batches_tracked, {53});
}

TEST_CASE("calls that are never evaluated update the statistics too") {
  const nn::BatchNorm norm(1);
  for (int i = 0; i < 100; ++i) norm(tensor({1, 3}, {2, 1}));
  check_values(norm.running_mean, {2 * (1 - std::pow(0.9, 100))}, 1e-5);
  check_values(norm.num_batches_tracked + 0, {100});
}

TEST_CASE("a step that throws, or a batch that is not finite, leaves the running statistics as they were") {
  const nn::BatchNorm norm(2);
  const nn::Sequential net(nn::Embedding(3, 2), norm);
  Sgd sgd(net.parameters());
  sgd.step(mean(net(arange(3))));
  const NamedTensors before = net.state();
  check_error([&] { sgd.step(mean(net(arange(3) - 1))); }, {"Embedding:", "got -1"});
  check_same(net.state(), before);
  eval({norm(full({2, 2}, NAN))});
  check_close(norm.running_var, before.at("1.running_var"));
}

TEST_CASE("a failed update does not take an earlier one with it") {
  const nn::BatchNorm norm(1);
  const Tensor batch = tensor({1, 3}, {2, 1}), good = norm(batch), bad = norm(index_select(batch, 0, arange(3)));
  eval({good});
  check_error([&] { eval({bad}); }, {"index_select:"});
  check_values(norm.running_mean, {0.2}, 1e-6);
}

TEST_CASE("a detached state carries no earlier step with it") {
  const nn::GRU gru(2, 4);
  Sgd sgd(gru.parameters());
  const Tensor x = evaluated(randn({3, 2, 2}));
  Tensor state;
  const auto train = [&] {
    for (int i = 0; i < 10; ++i) {
      const nn::GRUResult result = gru(x, state);
      sgd.step(mean(result.output));
      state = detach(result.hidden);
    }
    return stats().live_bytes;
  };
  const std::int64_t live = train();
  CHECK(train() == live);
}

TEST_CASE("Sequential registers a layer that it gets by reference") {
  const nn::Linear layer(1, 1);
  CHECK(nn::Sequential(relu, std::cref(layer)).state().contains("1.bias"));
}

struct Counter : nn::Module {
  nn::Buffer count = add("count", nn::Buffer(zeros(2, DType::i32)));
  nn::Linear head = add("head", nn::Linear(2, 3));
};

TEST_CASE("a buffer is saved, loaded and summarised, but is no parameter") {
  Counter module, other;
  for (int i = 0; i < 5; ++i) module.count.assign(module.count + 1.0);
  other.load_state(module.state());
  check_close(other.count, full(2, 5, DType::i32));
  CHECK(module.named_parameters().size() == 2);
  CHECK(module.named_parameters()[1].first == "head.bias");
  module.head.bias.set_frozen(true);
  CHECK((std::ostringstream() << module).str() ==
        "name         type         elements\n"
        "count        i32[2]              2  buffer\n"
        "head.weight  f32[3, 2]           6\n"
        "head.bias    f32[3]              3  frozen\n"
        "9 parameters, of which 3 are frozen; 2 elements in buffers\n");
  check_error([&] { module.count.assign(zeros(3)); }, {"assign:", "[2]"});
}

TEST_CASE("a lenient load_state takes what fits, and reports the rest") {
  Counter module;
  const Tensor weight = module.head.weight.value();
  const nn::LoadReport report =
      module.load_state({{"head.weight", ones({5, 2})}, {"head.bias", ones(3)}, {"tail", ones(1)}}, {.strict = false});
  CHECK((std::ostringstream() << report).str() == "missing: count\nunexpected: tail\nmisshapen: head.weight\n");
  check_close(module.head.bias, ones(3));
  check_close(module.head.weight, weight);

  nn::BatchNorm norm(2);
  NamedTensors state = norm.state();
  state.erase("num_batches_tracked");
  CHECK_NOTHROW(norm.load_state(state));
  state.erase("running_var");
  check_error([&] { norm.load_state(state); }, {"missing 'running_var'"});
}

TEST_CASE("a frozen layer stays as it is under decay, and passes gradients on") {
  nn::Linear first(2, 2), second(2, 1);
  nn::Sequential net(first, second);
  second.set_frozen(true);
  const NamedTensors frozen = second.state(), trained = first.state();
  Adam adam(net.parameters(), {.weight_decay = 0.5});
  adam.step(sum(net(ones(2))));
  check_same(second.state(), frozen);
  CHECK(all(not_equal(first.bias, trained.at("bias"))).item() == 1);
  check_values(grad(sum(net(ones(2))), net.parameters())[3], {0});
  net.set_frozen(true);
  check_error([&] { adam.step(sum(net(ones(2)))); }, {"step:", "frozen"});
}

TEST_CASE("accumulated gradients make the step of their sum, in flat memory") {
  const Parameter parts(ones(1000)), whole(ones(1000));
  Sgd in_parts({parts}, {.momentum = 0.5}), at_once({whole}, {.momentum = 0.5});
  std::int64_t live = 0;
  for (int i = 0; i < 20; ++i) {
    in_parts.accumulate(sum(square(parts) * evaluated(ones(1000))));
    if (i == 2) live = stats().live_bytes;
  }
  CHECK(stats().live_bytes == live);
  in_parts.step(sum(square(parts)));
  at_once.step(21 * sum(square(whole)));
  check_close(parts, whole, 1e-6);
  check_error([&] { in_parts.step(); }, {"step:", "accumulated"});
  in_parts.accumulate(sum(parts));
  check_close(in_parts.take_gradients()[0], ones(1000));
  in_parts.accumulate(sum(parts));
  in_parts.step();
  at_once.step(sum(whole));
  check_close(parts, whole, 1e-6);
}

TEST_CASE("a step whose gradients are not finite is skipped on request") {
  const Parameter p(ones(3)), q(ones(2, DType::f64));
  Adam adam({p, q}, {.skip_non_finite = true});
  adam.step(sum(p * 3e38) + sum(q * 1e300));
  const NamedTensors state = adam.state();
  const Tensor value = p.value();
  for (const double bad : {HUGE_VAL, std::nan("")}) adam.step(sum(p) + sum(q * tensor({1, bad}, 2)));
  check_same(adam.state(), state);
  check_close(p, value);
  CHECK(adam.steps() == 1);
  CHECK(adam.skipped_steps() == 2);
}

TEST_CASE("a group follows the optimiser's rate unless it has its own, and a schedule builds no plan") {
  const Parameter a(ones(1)), b(ones(1)), c(ones(1));
  Sgd sgd({a});
  const int following = sgd.add_group({b}), own = sgd.add_group({c}, {.learning_rate = 2});
  sgd.set_learning_rate(1);
  sgd.set_schedule(step_schedule(1, 0.5));
  for (int i = 0; i < 2; ++i) sgd.step(a + b + c);
  const std::int64_t plans = stats().plans_built;
  sgd.step(a + b + c);
  CHECK(stats().plans_built == plans);
  CHECK(sgd.scheduled_learning_rate(following) == 0.125);
  CHECK(sgd.scheduled_learning_rate(own) == 0.25);
  NamedTensors state = sgd.state();
  state.erase("group.2.learning_rate");
  sgd.load_state(state);
  CHECK(sgd.learning_rate(own) == 2);
  check_values(concat({a, b, c}), {-0.75, -0.75, -2.5});
  check_error([&] { sgd.add_group({b}); }, {"add_group:", "once"});
  check_error([&] { sgd.set_group_learning_rate(3, 1); }, {"set_group_learning_rate:", "group"});
  sgd.set_schedule([](std::int64_t) { return -1.0; });
  check_error([&] { sgd.step(a + b); }, {"schedule:", "-1"});
  CHECK(sgd.parameters().size() == 3);
}

TEST_CASE("L-BFGS backs away from NaN with a line search, and without one throws and changes nothing") {
  const Parameter p(full(1, 0.5));
  const auto loss = [&] { return sum(10 * p - log(p)); };
  check_error([&] { LBFGS({p}).step(loss); }, {"LBFGS:", "line_search"});
  check_values(p, {0.5});
  LBFGS({p}, {.line_search = true}).step(loss);
  check_values(p, {0.1}, 1e-3);
}

TEST_CASE("initialisers have their variances and bounds") {
  using namespace nn::init;
  manual_seed(0);
  const Parameter w(zeros({60, 20, 5, 5})), tall(zeros({7, 3}, DType::f64));
  const auto check_variance = [&](double expected) { check_values(mean(square(w)), {expected}, 0.03); };
  xavier_uniform(w, 2);
  check_variance(4 * 2.0 / 2000);
  xavier_normal(w);
  check_variance(2.0 / 2000);
  kaiming_uniform(w, {.slope = 1});
  check_variance(1.0 / 500);
  kaiming_normal(w, {.fan_out = true});
  check_variance(2.0 / 1500);
  trunc_normal(w);
  check_variance(0.7737);
  CHECK(max(abs(w)).item() <= 2);
  orthogonal(w);
  check_close(matmul(flatten(w, 1), transpose(flatten(w, 1))), eye(60, 60), 1e-5);
  orthogonal(tall, 2);
  check_close(matmul(transpose(tall), tall), 4 * eye(3, 3, DType::f64), 1e-12);
}

TEST_CASE("layers, initialisers and optimisers name themselves in their errors") {
  using namespace nn;
  const Tensor x = ones({2, 3});
  const Parameter p(ones(2));
  const std::pair<const char*, std::function<void()>> mistakes[] = {
      {"Linear:", [] { Linear(1, 1, {.dtype = DType::i32}); }},
      {"Conv: expected [N, C, *size]", [] { Conv(1, 1, 3)(ones({1, 1, 4, 4})); }},
      {"ConvTranspose:", [] { ConvTranspose(3, 2, 2, {.groups = 2}); }},
      {"Embedding:", [] { Embedding(3, 2, {.padding_idx = 3}); }},
      {"Embedding:", [&] { Embedding(3, 2)(x); }},
      {"BatchNorm:", [&] { (BatchNorm(2))(x); }},
      {"BatchNorm:", [] { BatchNorm(3)(ones({1, 3})); }},
      {"BatchNorm:", [] { BatchNorm(-1, {.affine = false}); }},
      {"BatchNorm:", [] { BatchNorm(3, {.momentum = 2}); }},
      {"GroupNorm:", [] { GroupNorm(2, 3); }},
      {"InstanceNorm:", [&] { InstanceNorm(3)(x); }},
      {"RMSNorm:", [&] { RMSNorm(2)(x); }},
      {"LayerNorm:", [] { LayerNorm(2, {.epsilon = -1}); }},
      {"MultiheadAttention:", [] { MultiheadAttention(5, 2); }},
      {"MultiheadAttention:", [&] { MultiheadAttention(3, 1)(x, x, ones({3, 3})); }},
      {"MultiheadAttention:", [&] { MultiheadAttention(3, 1)(x, {.attn_mask = x}); }},
      {"LSTM:", [] { LSTM(1, 1, {.num_layers = 0}); }},
      {"LSTM:", [&] { LSTM(3, 2)(x, x); }},
      {"GRU:", [] { GRU(3, 2)(ones({0, 1, 3})); }},
      {"Sequential:", [] { Sequential()(Tensor()); }},
      {"xavier_normal:", [&] { init::xavier_normal(p); }},
      {"trunc_normal:", [&] { init::trunc_normal(p, 0, 1, 8, 9); }},
      {"Sgd:", [&] { Sgd({p}, {.nesterov = true}); }},
      {"RMSprop:", [&] { RMSprop({p}, {.alpha = 2}); }},
      {"LBFGS:", [&] { LBFGS({p}, {.history_size = 0}); }},
      {"MovingAverage:", [&] { MovingAverage({p}, 1.5); }},
      {"cosine_schedule:", [] { cosine_schedule(0); }},
  };
  for (const auto& [words, mistake] : mistakes) check_error(mistake, {words});
}

}  // namespace

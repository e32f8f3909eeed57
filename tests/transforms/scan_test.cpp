#include <cmath>
#include <regex>
#include <thread>

#include "support/loops.hpp"

namespace weft::test {
namespace {

constexpr DType f64 = DType::f64;

Scanned running_sum(const Tensors& carry, const Tensors& in) { return {{carry[0] + in[0]}, {carry[0] + in[0]}}; }

std::int64_t count_of(const std::string& word, const std::string& text) {
  std::int64_t count = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

TEST_CASE("scan runs along axis 0, either way, and stacks its outputs") {
  const Tensor x = tensor({1, 2, 3, 4}, 4);
  const auto [carry, outputs] = scan(running_sum, {full({}, 10)}, {x});
  check_values(carry[0], {20});
  check_values(outputs[0], {11, 13, 16, 20});
  check_values(scan(running_sum, {zeros({})}, {x}, {.reverse = true}).outputs[0], {10, 9, 7, 4});

  const Turn fibonacci = [](const Tensors& pair, const Tensors&) -> Scanned {
    return {{pair[1], pair[0] + pair[1]}, {pair[0], pair[0] > 2}};
  };
  const Scanned numbers = scan(fibonacci, {zeros({}, DType::i64), ones({}, DType::i64)}, {}, {.steps = 7});
  check_values(numbers.outputs[0], {0, 1, 1, 2, 3, 5, 8});
  check_values(numbers.outputs[1], {0, 0, 0, 0, 1, 1, 1});
}

TEST_CASE("a scan may have no turns, or values without elements") {
  const Tensor first = track(tensor({5}, {}));
  const Scanned none = scan(running_sum, {first}, {zeros(0)});
  CHECK(none.outputs[0].shape() == Shape(0));
  check_values(grad(none.carry[0] * 2, {first})[0], {2});
  for (const Backend backend : {Backend::cpu, Backend::reference}) {
    const BackendScope use(backend);
    const Turn body = [](const Tensors& carry, const Tensors& in) -> Scanned {
      return {{carry[0] * 2 + sum(in[0] * carry[1]), carry[1] + in[0]}, {carry[1]}};
    };
    const Scanned whole = scan(body, {first, zeros(0)}, {zeros({3, 0})});
    eval({whole.carry[0], whole.carry[1], whole.outputs[0]});
    check_values(whole.carry[0], {40});
    check_values(grad(whole.carry[0], {first})[0], {8});
  }
}

TEST_CASE("random scans agree with their unrolled twins, up to second derivatives") {
  for (unsigned seed = 0; seed < 150; ++seed) check_random_scan(seed);
  const BackendScope use(Backend::reference);
  for (unsigned seed = 150; seed < 190; ++seed) check_random_scan(seed);
}

TEST_CASE("a scan works under vmap, jacobian, hessian, jvp, checkpoint and gradcheck") {
  const bool checkpoints = GENERATE(false, true);
  const auto function_of = [&](auto loop) -> Function {
    return [=](const Tensors& in) {
      const Turn body = [&](const Tensors& carry, const Tensors& x) -> Scanned {
        const Tensor next = tanh(matmul(carry[0], in[2]) + sin(x[0]));
        return {{next}, {next * carry[0]}};
      };
      const Scanned whole = loop(body, {in[0]}, {in[1]}, {.checkpoint = checkpoints});
      return whole.outputs[0] + whole.carry[0];
    };
  };
  const Function looped = function_of(scan), plain = function_of(by_hand);
  const Tensors in = {randn(5, f64), randn({6, 5}, f64), randn({5, 5}, f64) / 2};
  eval(in);
  CHECK(gradcheck(looped, in, {.order = 2}));
  CHECK(gradcheck(checkpoint(looped), in));
  check_close(jvp(looped, in, in), jvp(plain, in, in), 1e-12);
  for (int i = 0; i < 3; ++i) check_close(jacobian(looped, in)[i], jacobian(plain, in)[i], 1e-12);
  check_close(hessian(looped, in)[0][2], hessian(plain, in)[0][2], 1e-12);
  for (int mapped = 0; mapped < 3; ++mapped) {
    Tensors batch = in;
    batch[mapped] = evaluated(randn(stack({in[mapped], in[mapped], in[mapped]}).shape(), f64) / 2);
    std::vector<std::optional<int>> axes(3);
    axes[mapped] = 0;
    check_close(vmap(looped, axes)(batch), vmap(plain, axes)(batch), 1e-12);
    CHECK(gradcheck(vmap(looped, axes), batch));
    const auto slopes = [&](const Function& f) {
      return vmap([&](const Tensors& one) { return grad(sum(square(f(one))), {one[2]})[0]; }, axes)(batch);
    };
    check_close(slopes(looped), slopes(plain), 1e-12);
  }
}

TEST_CASE("a body may take gradients of its own") {
  const Tensor stiffness = track(tensor({2, 3}, 2, f64));
  const Turn body = [&](const Tensors& carry, const Tensors&) -> Scanned {
    const Tensor velocity = carry[1] - 0.1 * grad(sum(stiffness * pow(carry[0], 4)), {carry[0]})[0];
    return {{carry[0] + 0.1 * velocity, velocity}};
  };
  const Tensors first = {track(ones(2, f64)), zeros(2, f64)};
  const auto slope = [&](const Scanned& whole) { return grad(sum(whole.carry[0]), {stiffness})[0]; };
  check_close(slope(scan(body, first, {}, {.steps = 9})), slope(by_hand(body, first, {}, {.steps = 9})), 1e-12);
}

TEST_CASE("each turn and each example has its own draws, and the gradient sees the same ones") {
  const bool checkpoints = GENERATE(false, true);
  // The larger size is drawn within the loop, and the smaller before it.
  const std::int64_t size = GENERATE(64, 1 << 19), steps = 11;
  const Tensor scale = track(ones(size));
  const Turn walk = [&](const Tensors& carry, const Tensors&) -> Scanned {
    const Tensor draw = rand(size);
    return {{carry[0] + draw * scale}, {slice(draw, 0, 0, 64)}};
  };
  const auto walked = [&](bool is_checkpointed) {
    manual_seed(3);
    return scan(walk, {zeros(size)}, {}, {.steps = steps, .checkpoint = is_checkpointed});
  };
  const Scanned whole = walked(checkpoints);
  check_close(grad(sum(whole.carry[0]), {scale})[0], whole.carry[0], 1e-6);
  check_close(whole.outputs[0], walked(false).outputs[0]);
  CHECK(min(var(whole.outputs[0], 0)).item() > 0.01);
  CHECK(mean(whole.outputs[0]).item() == Approx(0.5).margin(0.05));
  CHECK(!allclose(whole.carry[0], scan(walk, {zeros(size)}, {}, {.steps = steps}).carry[0]));

  const Tensor gaps = vmap([&](const Tensors& in) {
    const Tensor end = scan(walk, {in[0]}, {}, {.steps = steps, .checkpoint = checkpoints}).carry[0];
    return stack({end, grad(sum(end), {scale})[0]});
  })({zeros({2, size})});
  check_close(select(gaps, 1, 1), select(gaps, 1, 0), 1e-6);
  CHECK(!allclose(select(gaps, 0, 0), select(gaps, 0, 1)));
}

TEST_CASE("a checkpoint replays a scan's draws that were read") {
  const Tensor scale = track(ones(8));
  Tensor noise;
  const Tensor end = checkpoint([&](const Tensors& in) {
    const Turn walk = [&](const Tensors& carry, const Tensors&) -> Scanned {
      const Tensor draw = rand(8);
      return {{carry[0] + draw * in[0]}, {draw}};
    };
    const Scanned whole = scan(walk, {zeros(8)}, {}, {.steps = 5});
    noise = whole.outputs[0];
    return whole.carry[0];
  })({scale});
  eval({end, noise});
  check_close(grad(sum(end), {scale})[0], end, 1e-6);
}

TEST_CASE("gradcheck takes a scan whose carry starts as f32") {
  const nn::Linear layer(2, 2);
  const Turn body = [&](const Tensors& carry, const Tensors&) -> Scanned {
    return {{tanh(layer(carry[1])), carry[0]}};
  };
  CHECK(
      gradcheck([&] { return scan(body, {ones(2), zeros(2)}, {}, {.steps = 4}).carry[0]; }, layer.named_parameters()));
  CHECK(gradcheck([](const Tensors& in) { return scan(running_sum, {zeros(2)}, in).outputs[0]; }, {rand({3, 2})}));
}

TEST_CASE("vmap and randperm within a body draw anew for each turn and example") {
  const Turn body = [](const Tensors& carry, const Tensors&) -> Scanned {
    return {carry, {vmap([](const Tensors& in) { return in[0] + rand(2); })({carry[0]}), randperm(20)}};
  };
  const Scanned whole = scan(body, {zeros({3, 2})}, {}, {.steps = 4});
  std::vector<float> draws = whole.outputs[0].to_vector<float>();
  std::ranges::sort(draws);
  CHECK(std::ranges::adjacent_find(draws) == draws.end());
  check_values(sum(whole.outputs[1], 1), {190, 190, 190, 190});
  CHECK(!allclose(select(whole.outputs[1], 0, 0), select(whole.outputs[1], 0, 1)));
}

TEST_CASE("the body is traced and planned once, whatever its length and its numbers") {
  const nn::Linear layer(24, 24);
  int calls = 0;
  const auto plans_for = [&](std::int64_t steps, double rate) {
    const Turn body = [&](const Tensors& carry, const Tensors& in) -> Scanned {
      ++calls;
      return {{tanh(layer(carry[0]) * rate + layer(in[0]))}};
    };
    const Tensor x = evaluated(rand({steps, 8, 24}));
    const Tensors slopes = grad(sum(scan(body, {zeros({8, 24})}, {x}).carry[0]), layer.parameters());
    const std::string plan = explain(slopes);
    // Each loop has one product. The input's, and those of the weight's gradient, are outside.
    const std::regex product_in_loop(R"(\n\d+\.\d+ [^\n]*matmul)");
    CHECK(std::distance(std::sregex_iterator(plan.begin(), plan.end(), product_in_loop), {}) == 2);
    CHECK(count_of("  scan  ", plan) == 2);
    CHECK(count_of(std::to_string(steps) + " turns, in reverse", plan) == 1);
    return cost_of(slopes).plans_built;
  };
  eval({layer.weight, layer.bias});
  CHECK(plans_for(5, 0.5) == 3);
  CHECK(plans_for(5, 0.25) == 0);
  CHECK(plans_for(500, 0.25) == 1);
  CHECK(calls == 3);
}

TEST_CASE("a long scan's gradient loses no digits, and with checkpointing needs little memory") {
  const Tensor rate = track(tensor({0.1}, {}));
  const Turn count = [&](const Tensors& carry, const Tensors&) -> Scanned { return {{carry[0] + 0.1 * rate}}; };
  const Tensor slope = grad(scan(count, {zeros({})}, {}, {.steps = 100'000}).carry[0], {rate})[0];
  CHECK(cost_of({slope}).peak_bytes < 2'000'000);
  CHECK(slope.item() == Approx(10'000).epsilon(1e-6));

  const Tensor weight = track(evaluated(randn({32, 32}) / 8));
  const Turn mix = [&](const Tensors& carry, const Tensors&) -> Scanned { return {{sin(matmul(carry[0], weight))}}; };
  const auto peak_for = [&](bool checkpoints) {
    const Tensor end = scan(mix, {ones({8, 32})}, {}, {.steps = 2550, .checkpoint = checkpoints}).carry[0];
    return cost_of(grad(sum(end), {weight})).peak_bytes;
  };
  CHECK(peak_for(true) * 10 < peak_for(false));
}

TEST_CASE("a large field that a small input makes stays within the loop") {
  const Tensor grid = evaluated(rand(1 << 16));
  const Turn body = [&](const Tensors& carry, const Tensors& in) -> Scanned {
    return {{carry[0] + exp(-square(grid - in[0]))}};
  };
  CHECK(cost_of(scan(body, {zeros(1 << 16)}, {rand(400)}).carry).peak_bytes < 4'000'000);
}

TEST_CASE("a gradient stacks no factor that is far larger than what the turns keep") {
  const Tensor matrix = evaluated(randn({256, 256}) / 16), vector = track(evaluated(randn({256, 1})));
  const Turn body = [&](const Tensors& carry, const Tensors&) -> Scanned {
    return {{tanh(matmul(matrix * carry[0], vector))}};
  };
  CHECK(cost_of(grad(sum(scan(body, {ones({256, 1})}, {}, {.steps = 100}).carry[0]), {vector})).peak_bytes < 3'000'000);
}

TEST_CASE("a scan leaves its first carry alone, and unused parameters without a gradient") {
  const Tensor first = evaluated(zeros(4));
  const Turn body = [](const Tensors& carry, const Tensors& in) -> Scanned {
    return {{scatter_add(carry[0], 0, in[0], ones(1))}};
  };
  check_values(scan(body, {first}, {tensor({1, 3, 1}, {3, 1}, DType::i64)}).carry[0], {0, 2, 0, 1});
  check_values(first, {0, 0, 0, 0});
  check_error([&] { eval(scan(body, {first}, {tensor({1, 4}, {2, 1}, DType::i64)}).carry); }, {"scatter_add", "got 4"});

  const Parameter used(ones({})), unused(ones({}));
  Sgd sgd({used, unused}, {.learning_rate = 0.5, .weight_decay = 1});
  const Turn both = [&](const Tensors& carry, const Tensors&) -> Scanned {
    return {{carry[0] * used, carry[1] * unused}};
  };
  sgd.step(scan(both, {ones({}), ones({})}, {}, {.steps = 2}).carry[0]);
  check_values(used, {-0.5});
  check_values(unused, {1});
}

TEST_CASE("a user's kernels run in a body, and a scan may be a user's composition") {
  int launches = 0;
  const CustomOp cube({.name = "cube",
                       .composed = [](const Tensors& in) { return in[0] * in[0] * in[0]; },
                       .forward_kernel =
                           [&](const ForwardArguments& arguments) {
                             ++launches;
                             const double x = arguments.input<double>(0)[0];
                             arguments.output<double>()[0] = x * x * x;
                           }});
  const Turn body = [&](const Tensors& carry, const Tensors& in) -> Scanned {
    return {{cube({carry[0]}) + in[0]}, {carry[0]}};
  };
  const Function f = [&](const Tensors& in) { return scan(body, {in[0]}, {in[1]}).outputs[0]; };
  const Tensors in = {tensor({0.5}, 1, f64), tensor({0.875, 1, 0}, {3, 1}, f64)};
  check_values(f(in), {0.5, 1, 2});
  CHECK(launches == 3);
  CHECK(gradcheck(f, in, {.order = 2}));

  const CustomOp totals({.name = "totals",
                         .composed = [](const Tensors& x) { return scan(running_sum, {zeros({})}, {x[0]}).outputs[0]; },
                         .captures_nothing = true});
  const Tensor x = track(tensor({1, 2, 3}, 3));
  check_values(totals({x}) + totals({2 * x}), {3, 9, 18});
  check_values(grad(sum(totals({x})), {x})[0], {3, 2, 1});
}

TEST_CASE("several threads may run one scan", "[threads]") {
  const Tensor x = evaluated(ones({200, 3})), end = scan(running_sum, {zeros(3)}, {x}).carry[0];
  std::array<double, 3> totals = {};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (double& total : totals) threads.emplace_back([&] { total = sum(end).item(); });
  }
  CHECK(totals == std::array<double, 3>{600, 600, 600});
}

TEST_CASE("the profiler and the search for a NaN see into a scan") {
  const Turn body = [](const Tensors& carry, const Tensors& in) -> Scanned {
    const LabelScope label("drift");
    return {{sqrt(carry[0] - in[0])}};
  };
  const Tensor x = tensor({0, 0, 0, 5, 0}, 5);
  {
    const ProfileScope profile;
    eval(scan(body, {evaluated(ones({}))}, {x}).carry);
    const std::vector<Profile::Kernel> kernels = profile.report().kernels;
    CHECK(std::ranges::count_if(kernels, [](const Profile::Kernel& kernel) {
            return kernel.calls == 5 && kernel.ops.find("sqrt") != std::string::npos;
          }) == 1);
  }
  const FindNanScope find;
  check_error([&] { eval(scan(body, {ones({})}, {x}).carry); },
              {"scan: made a NaN", "sqrt of 'drift' at position 3: sqrt(-4)"});
}

TEST_CASE("scan refuses what it cannot run") {
  const Tensor x = ones(3), first = zeros({});
  const auto giving = [](const Function& f) -> Turn {
    return [=](const Tensors& carry, const Tensors&) -> Scanned { return {{f(carry)}}; };
  };
  const auto refuses = [&](const Function& f, const char* word) {
    check_error([&] { scan(giving(f), {first}, {x}); }, {word});
  };
  refuses([](const Tensors& carry) { return unsqueeze(carry[0], 0); }, "carry 0 to keep its shape and dtype");
  refuses([](const Tensors& carry) { return cast(carry[0], f64); }, "f32[], got f64[]");
  refuses([](const Tensors&) { return Tensor(); }, "holds nothing");
  refuses([](const Tensors& carry) { return carry[0] * carry[0].item(); }, "scan: expected no evaluation");
  refuses([](const Tensors& carry) { return carry[0] * rand({}).item(); }, "changes from turn to turn");
  refuses([](const Tensors& carry) { return Tensor(Parameter(carry[0])); }, "within a scan");
  refuses([](const Tensors& carry) { return sum(nn::BatchNorm(1)(expand(carry[0], {2, 1}))); }, "turn of scan");
  check_error([&] { scan(running_sum, {first, first}, {x}); }, {"a carry of 2 tensors, got 1"});
  check_error([&] { scan(running_sum, {first}, {x, ones(4)}); }, {"input 1 to have 3 positions"});
  check_error([&] { scan(running_sum, {first}, {x}, {.steps = 2}); }, {"input 0 to have 2 positions"});
  check_error([&] { scan(running_sum, {first}, {first}); }, {"got a scalar"});
  check_error([&] { scan(running_sum, {first}, {}); }, {"a number of steps"});
  check_error([&] { scan(running_sum, {first}, {}, {.steps = -1}); }, {"got -1"});
  check_error([&] { scan({}, {first}, {x}); }, {"expected a body"});
  CHECK(std::isfinite(rand({}).item()));
}

}  // namespace
}  // namespace weft::test

#include <cmath>
#include <map>

#include "oracle/runner/check.hpp"
#include "support/primitives.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

using MappedAxes = std::vector<std::optional<int>>;

Function looped(const Function& f, const MappedAxes& axes, std::int64_t size) {
  return [=](const Tensors& inputs) {
    Tensors results;
    for (std::int64_t i = 0; i < size; ++i) {
      Tensors example = inputs;
      for (std::size_t j = 0; j < axes.size(); ++j) {
        if (axes[j]) example[j] = select(inputs[j], *axes[j], i);
      }
      results.push_back(f(example));
    }
    return stack(results);
  };
}

/// The result, and the gradients of a loss on it, end to end.
Function with_gradients(const Function& f) {
  return [=](const Tensors& inputs) {
    const Tensor result = cast(f(inputs), DType::f64);
    Tensors parts = grad(sum(sin(result)), inputs);
    parts.push_back(result);
    for (Tensor& part : parts) part = flatten(part);
    return concat(parts);
  };
}

/// With each input mapped alone, and all together; with gradients inside and outside.
void check_like_a_loop(const Function& f, const Tensors& example) {
  constexpr int size = 2;
  for (std::size_t chosen = example.size() > 1 ? 0 : 1; chosen <= example.size(); ++chosen) {
    CAPTURE(chosen);
    MappedAxes axes(example.size());
    Tensors inputs;
    for (std::size_t i = 0; i < example.size(); ++i) {
      const Tensor x = cast(example[i], DType::f64);
      if (i == chosen || chosen == example.size()) axes[i] = i % 2 == 0 ? 0 : -1;
      inputs.push_back(track(evaluated(axes[i] ? stack({x, x.rank() > 0 ? flip(x, 0) : -x}, *axes[i]) : x)));
    }
    const Function inner = with_gradients(f);
    check_close(with_gradients(vmap(inner, axes))(inputs), with_gradients(looped(inner, axes, size))(inputs), 1e-9);
  }
}

TEST_CASE("vmap of every primitive is its loop") {
  std::mt19937 random(1);
  for (const PrimitiveCase& primitive : primitive_cases()) {
    INFO(primitive.name);
    check_like_a_loop([&](const Tensors& x) { return primitive.apply(x[0], x[1]); },
                      {uniform(random, {3, 4}, DType::f64), uniform(random, {3, 4}, DType::f64)});
  }
}

TEST_CASE("vmap of every op of the oracle is its loop") {
  std::map<std::string, int> seen;
  for (const cases::Case& row : oracle_cases()) {
    INFO(row.name);
    // Every fifth of an op's first few cases.
    const int number = seen[row.op]++;
    if (number % 5 == 0 && number < 20) check_like_a_loop(cases::operation(row, Impl::automatic), row.numbered("in"));
  }
}

TEST_CASE("vmap of a sampler whose image or grid serves all samples is its loop") {
  std::mt19937 random(2);
  const Function sample = [](const Tensors& x) { return grid_sample(x[0], x[1]); };
  check_like_a_loop(sample, {uniform(random, {1, 2, 3, 4}), uniform(random, {3, 2, 2, 2})});
  check_like_a_loop(sample, {uniform(random, {3, 2, 3, 4}), uniform(random, {1, 2, 2, 2})});
}

TEST_CASE("under vmap, native kernels run once for the whole batch, for each example's gradients too") {
  std::mt19937 random(3);
  const Function per_example = [](const Tensors& x) {
    const Tensor pooled = max_pool(conv(x[0], x[1], {.impl = Impl::fused}), 2);
    return grad(sum(square(affine_sample(pooled, x[2], {4, 4}, {.impl = Impl::fused}))), {x[1]})[0];
  };
  const auto cost = [&](std::int64_t size) {
    return cost_of({vmap(per_example, {0, std::nullopt, 0})(
        {uniform(random, {size, 1, 2, 9, 9}), uniform(random, {3, 2, 2, 2}), uniform(random, {size, 1, 2, 3})})});
  };
  CHECK(cost(16).native_kernels == 6);
  CHECK(cost(16).kernels == cost(4).kernels);
}

TEST_CASE("vmap nests, calls its function once, and reaches what that captures") {
  const Tensor a = tensor({1, 2}, 2), b = tensor({1, 10, 100}, 3), scale = track(full({}, 2));
  int calls = 0;
  const Function product = [&](const Tensors& x) {
    ++calls;
    return silu(x[0] * 0) + x[0] * x[1] * scale;
  };
  const Tensor table = vmap(vmap(product, {std::nullopt, 0}), {0, std::nullopt})({a, b});
  CHECK(calls == 1);
  check_values(table, {2, 20, 200, 4, 40, 400});
  check_values(grad(sum(table), {scale})[0], {333});
  check_values(vmap([&](const Tensors&) { return a; })({b}), {1, 2, 1, 2, 1, 2});
  CHECK(!vmap([](const Tensors& x) { return x[0] * x[1]; }, {0, std::nullopt})({a, b}).is_tracked());
  check_values(vmap([](const Tensors& x) { return conv(x[0], x[1]); })({zeros({0, 1, 1, 3}), zeros({0, 1, 1, 2})}), {});
}

TEST_CASE("under vmap each example has draws of its own, which its gradient shares") {
  const Tensor both = vmap([](const Tensors& x) {
    const Tensor dropped = dropout(x[0], 0.5);
    return stack({dropped, grad(sum(dropped), {x[0]})[0]});
  })({ones({2, 100})});
  check_close(select(both, 1, 0), select(both, 1, 1));
  CHECK(any(not_equal(select(both, 0, 0), select(both, 0, 1))).item() == 1);
}

TEST_CASE("vmap keeps a custom op's kernel and gradient") {
  int launches = 0;
  const CustomOp scaled({.name = "scaled",
                         .composed = [](const Tensors& x) { return x[0] * x[1]; },
                         .backward = [](const Tensors& x, const Tensor& g) { return Tensors{7 * g, sum(g * x[0])}; },
                         .forward_kernel =
                             [&](const ForwardArguments& arguments) {
                               ++launches;
                               float* result = arguments.output<float>().data();
                               for (const float value : arguments.input<float>(0))
                                 *result++ = value * arguments.input<float>(1)[0];
                             }});
  const Tensors inputs = {track(tensor({1, 2, 3, 4}, {2, 2})), track(full({}, 10))};
  const Tensor y = vmap([&](const Tensors& x) { return scaled(x, Impl::fused); }, {0, std::nullopt})(inputs);
  check_values(y, {10, 20, 30, 40});
  CHECK(launches == 2);
  const Tensors gradients = grad(sum(y), inputs);
  check_values(gradients[0], {7, 7, 7, 7});
  check_values(gradients[1], {10});
}

TEST_CASE("under vmap, BatchNorm cannot learn, and says so") {
  nn::BatchNorm layer(1);
  const Function each = vmap([&](const Tensors& x) { return layer(x[0]); });
  check_error([&] { each({ones({2, 2, 1})}); }, {"BatchNorm", "vmap", "set_training"});
  layer.set_training(false);
  check_values(each({tensor({1, 3, 20, 10}, {2, 2, 1})}), {1, 3, 20, 10}, 1e-4);
}

TEST_CASE("under vmap, each example has a permutation of its own") {
  const Tensor orders = vmap([](const Tensors& in) { return in[0] + randperm(20); })({zeros({2, 20})});
  check_close(sort(orders, 1), expand(arange(20, DType::f32), {2, 20}));
  CHECK(relative_error(select(orders, 0, 0), select(orders, 0, 1)) > 0);
}

TEST_CASE("a gradient inside vmap does not stop silently at a mapped input") {
  const Tensor w = track(ones(1)), rows = tensor({1, 2}, 2);
  const Function each = vmap([&](const Tensors& in) { return grad(sum(in[0] * w), {w})[0]; });
  check_error([&] { each({rows * w}); }, {"vmap", "mapped input"});
  check_values(each({detach(rows * w)}), {1, 2});
}

TEST_CASE("the transforms refuse what they cannot do") {
  const Function first = [](const Tensors& x) { return x[0]; };
  const Function reads = [](const Tensors& x) { return x[0] * sum(x[0]).item(); };
  const Tensor x = ones({2, 3});
  check_error([&] { vmap(reads)({x}); }, {"vmap:", "evaluation"});
  check_error([&] { vmap(first)({x, ones(3)}); }, {"vmap:", "2", "3"});
  check_error([&] { vmap(first)({}); }, {"vmap:", "none"});
  check_error([&] { vmap(first)({ones({})}); }, {"vmap:", "scalar"});
  check_error([&] { vmap(first, {0, 0})({x}); }, {"vmap:", "2 axes"});
  check_error([&] { vmap([](const Tensors&) { return Tensor(); })({x}); }, {"vmap:", "nothing"});
  check_error([&] { vmap([](const Tensors& y) { return reshape(y[0], {1, 1, 1, 1, 1, 1, 1, 3}); })({x}); },
              {"vmap:", "8 axes"});
  check_error([&] { jacobian(first, {ones({1, 1, 1, 1, 2})}); }, {"jacobian:", "8 axes"});
  check_error([] { vmap(Function()); }, {"vmap:", "empty"});
  check_error([] { checkpoint(Function()); }, {"checkpoint:", "empty"});
  check_error([&] { hessian(Function(), {x}); }, {"hessian:", "empty"});
}

TEST_CASE("a jacobian has zeros for what has no effect, and a tall one takes little memory") {
  const Tensors blocks = jacobian([](const Tensors& x) { return x[0] * 2; }, {ones(2), arange(3), ones({})});
  check_close(blocks[0], 2 * eye(2, 2));
  check_close(blocks[1], zeros({2, 3}));
  check_close(blocks[2], zeros(2));
  std::mt19937 random(4);
  const Tensor image = uniform(random, {1, 1, 100, 100});
  const Function warp = [&](const Tensors& x) { return affine_sample(image, x[0], {100, 100}); };
  const Tensor theta = tensor({0.9, 0.1, 0, -0.1, 0.9, 0}, {1, 2, 3}), tall = jacobian(warp, {theta})[0];
  CHECK(cost_of({tall}).peak_bytes < 8 << 20);
  check_close(sum(tall, {4, 5, 6}), jvp(warp, {theta}, {ones_like(theta)}), 1e-5);
}

TEST_CASE("under vmap a tracked draw is each example's own, and a layer that is made there is shared") {
  const Tensor draws = vmap([](const Tensors&) {
    const Tensor draw = rand(2);
    return stack({draw, track(draw), nn::Linear(1, 2).bias});
  })({ones(3)});
  check_close(select(draws, 1, 1), select(draws, 1, 0));
  check_values(diff(select(draws, 1, 2), 0), {0, 0, 0, 0});
}

TEST_CASE("vmap leaves nothing that it maps in a buffer or a parameter") {
  nn::BatchNorm layer(1);
  const Tensor batch = tensor({1, 3}, {2, 1}), plain = layer(batch);
  const auto map = [&](const Function& f) { return vmap(f)({stack({batch, batch})}); };
  eval({plain});
  const Function assigns = [&](const Tensors& x) {
    layer.running_mean.assign(mean(x[0], 0));
    return x[0];
  };
  check_error([&] { map(assigns); }, {"assign:", "vmap"});
  check_values(layer.running_mean, {0.2}, 1e-6);
  check_values(layer.num_batches_tracked, {1});
}

TEST_CASE("a jacobian of any height follows a custom gradient that is not linear") {
  const CustomOp clipped({.name = "clipped",
                          .composed = [](const Tensors& x) { return x[0] * 1; },
                          .backward = [](const Tensors&, const Tensor& g) { return Tensors{clamp(g, -0.5, 0.5)}; }});
  for (const int size : {2, 20})
    check_close(jacobian([&](const Tensors& x) { return clipped({expand(x[0], size)}); }, {ones({})})[0],
                full(size, 0.5));
}

}  // namespace
}  // namespace weft::test

// What the oracle's small, floating cases leave out: edges, other dtypes, large sizes and bad arguments.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

template <class Body>
void on_cpu_and_reference(const Body& body) {
  for (const Backend backend : {Backend::cpu, Backend::reference}) {
    const BackendScope use(backend);
    body();
  }
}

TEST_CASE("sorting is stable, puts NaN last, and takes every dtype") {
  on_cpu_and_reference([] {
    const Tensor x = tensor({NAN, 0, -INFINITY, -0.0, 2, -NAN, INFINITY, 2, -1}, 9);
    check_values(argsort(x), {2, 8, 1, 3, 4, 7, 6, 0, 5});
    check_values(argsort(x, 0, true), {0, 5, 6, 4, 7, 1, 3, 8, 2});
    check_values(topk(x, 2, 0, false).values, {-INFINITY, -1});
    check_values(argmin(tensor({1, NAN, 0}, 3), 0), {1});
    check_values(argsort(tensor({1, 0, 1, 0}, 4, DType::boolean)), {1, 3, 0, 2});
    check_close(sort(tensor({200, 3, 90}, 3, DType::u8)), tensor({3, 90, 200}, 3, DType::u8));
    const std::int64_t huge = std::int64_t{1} << 62;
    check_values(argsort(from_data(std::vector{huge + 1, -huge, huge}, 3)), {1, 2, 0});
  });
}

TEST_CASE("long running totals and sorts agree with the standard library, in one kernel on cpu") {
  std::mt19937 random(1);
  const Tensor x = uniform(random, 3001, DType::i32, -50, 50);
  std::vector<double> values = x.to_vector<double>(), sums(values.size()), order(values.size());
  std::partial_sum(values.begin(), values.end(), sums.begin());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](double i) { return values[static_cast<std::size_t>(i)]; });
  on_cpu_and_reference([&] {
    check_values(cumsum(x, 0), sums);
    check_values(argsort(x), order);
    for (const int k : {20, 200}) check_values(topk(x, k, 0, false).indices, {order.begin(), order.begin() + k});
  });
  CHECK(cumsum(x, 0).dtype() == DType::i64);
  CHECK(cost_of({argsort(x)}).kernels == 1);
  CHECK(cost_of({cumsum(uniform(random, {100, 700}), 0)}).kernels == 1);
  CHECK(select(cumsum(full(1 << 25, 1), 0), 0, -1).item() == 1 << 25);
}

TEST_CASE("running totals across many lines agree with the reference, and so do their gradients") {
  std::mt19937 random(2);
  const Tensor x = track(uniform(random, {3, 9, 300}, DType::f64)), cotangent = uniform(random, x.shape(), DType::f64);
  const auto results = [&](Backend backend) {
    const BackendScope use(backend);
    const Tensor sums = cumsum(x, 1), products = cumprod(x, 1);
    return evaluated(stack({sums, products, vjp(sums, {x}, cotangent)[0], vjp(products, {x}, cotangent)[0]}));
  };
  check_close(results(Backend::cpu), results(Backend::reference), 1e-14);
}

TEST_CASE("the newer ops take tensors without elements") {
  on_cpu_and_reference([] {
    const Tensor none = zeros({2, 0});
    check_values(prod(none, 1), {1, 1});
    check_values(any(none, 1), {0, 0});
    check_values(all(none, 1), {1, 1});
    check_values(norm(none, 1), {0, 0});
    check_values(logsumexp(none, 1), {-INFINITY, -INFINITY});
    check_values(var(none, 1), {NAN, NAN});
    check_values(det(zeros({2, 0, 0})), {1, 1});
    check_values(einsum("ij,kj", {none, none}), {0, 0, 0, 0});
    check_values(attention(ones({1, 2}), zeros({0, 2}), zeros({0, 2})), {0, 0});
    for (const int axis : {0, 1}) {
      for (const Tensor& result :
           {cumsum(none, axis), cumprod(none, axis), sort(none, axis), roll(none, 1, axis), tril(none),
            repeat(none, {2, 2}), chunk(none, 3, axis)[0], topk(ones({2, 3}), 0, axis).values,
            inverse(zeros({0, 3, 3})), one_hot(zeros(0, DType::i64), 3),
            conv_transpose(zeros({0, 1, 2}), ones({1, 1, 2}))}) {
        check_values(result, {});
      }
    }
  });
}

TEST_CASE("norm, var and logsumexp hold at the ends of the range") {
  const Tensor zero = track(zeros({2, 3}));
  check_values(grad(norm(zero) + sum(norm(zero, 1)), {zero})[0], {0, 0, 0, 0, 0, 0});
  for (const double scale : {1e-30, 1.0, 1e30}) {
    const Tensor x = track(tensor({5 * scale, 12 * scale}, 2));
    check_values(norm(x), {13 * scale}, 1e-6);
    check_values(grad(norm(x), {x})[0], {5.0 / 13, 12.0 / 13}, 1e-6);
  }
  check_values(norm(tensor({INFINITY, 1}, 2)), {INFINITY});
  check_values(var(tensor({1e7, 1e7 + 1, 1e7 + 1, 1e7}, 4)), {1.0 / 3}, 1e-6);
  check_values(var(ones(1)), {NAN});
  check_values(logsumexp(tensor({1e4, 1e4, -INFINITY, -INFINITY, INFINITY, 0}, {3, 2}), 1),
               {1e4 + std::log(2), -INFINITY, INFINITY}, 1e-7);
}

TEST_CASE("binary cross entropy takes any logit, and atan2 any point") {
  const Tensor logits = track(tensor({INFINITY, -INFINITY, -1000, 1000}, 4));
  const Tensor loss = binary_cross_entropy_with_logits(logits, tensor({1, 0, 1, 1}, 4, DType::boolean));
  check_values(loss, {250});
  check_values(grad(loss, {logits})[0], {0, 0, -0.25, 0});
  const Tensor y = track(tensor({0, 0, 0, INFINITY}, 4));
  check_values(grad(sum(atan2(y, tensor({0, 1e-30, 1e30, 1}, 4))), {y})[0] * tensor({1, 1e-30, 1e30, 1}, 4),
               {0, 1, 1, 0}, 1e-6);
}

TEST_CASE("a singular matrix throws, and leaves its tensors usable") {
  on_cpu_and_reference([] {
    const Tensor a = tensor({1, 0, 0, 1, 1, 2, 2, 4}, {2, 2, 2});
    check_error([&] { eval({inverse(a)}); }, {"inverse:", "singular"});
    check_error([&] { eval({solve(zeros({1, 1}), ones(1))}); }, {"solve:", "singular"});
    check_values(det(a), {1, 0});
    check_values(solve(tensor({1e-20, 1, 1, 1}, {2, 2}), tensor({1, 2}, 2)), {1, 1}, 1e-6);
  });
}

TEST_CASE("conv_transpose's kernels agree with its composed form on layers of many channels") {
  std::mt19937 random(3);
  for (const auto& [window, stride, side] : {std::array{3, 1, 20}, {2, 2, 33}, {4, 2, 9}, {1, 1, 8}, {3, 2, 40}}) {
    const Tensors inputs = {track(uniform(random, {9, 32, side, side})),
                            track(uniform(random, {32, 48, window, window}))};
    const auto results = [&, window = window, stride = stride](Impl impl) {
      const Tensor y = conv_transpose(
          inputs[0], inputs[1], {.stride = stride, .padding = window / 3, .output_padding = stride - 1, .impl = impl});
      Tensors outputs = grad(sum(square(y)), inputs);
      outputs.push_back(y);
      eval(outputs);
      return outputs;
    };
    const Tensors fused = results(Impl::fused), composed = results(Impl::composed);
    for (std::size_t i = 0; i < fused.size(); ++i) check_close(fused[i], composed[i], 1e-4);
  }
}

TEST_CASE("einsum contracts the small end of a chain first") {
  std::mt19937 random(4);
  const Tensor wide = uniform(random, {2, 3000}), tall = uniform(random, {3000, 2}), vector = uniform(random, 3000);
  CHECK(cost_of({einsum("ij,jk,k->i", {tall, wide, vector})}).peak_bytes < 1 << 20);
  check_close(einsum("i, i ->", {arange(4, DType::i32), arange(4, DType::i32)}), full({}, 14, DType::i32));
}

TEST_CASE("randint is uniform over its range") {
  manual_seed(5);
  const Tensor draws = randint(-2, 3, 50'000, DType::i32);
  check_values(mean(one_hot(draws + 2, 5), 0), {0.2, 0.2, 0.2, 0.2, 0.2}, 0.05);
  check_values(mean(remainder(randint(0, std::int64_t{1} << 62, 10'000), 2)), {0.5}, 0.05);
}

TEST_CASE("a generator's state can be restored, and each stream is its own on any thread") {
  manual_seed(6);
  const Tensor first = rand(4), state = random_state(), second = rand(4);
  set_random_state(state);
  check_close(rand_like(second), second);
  Tensors streams(3);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    std::thread([&] {
      manual_seed(6, std::min<std::size_t>(i, 1));
      streams[i] = rand(4);
    }).join();
  }
  check_close(streams[0], first);
  check_close(streams[1], streams[2]);
  CHECK(any(equal(streams[0], streams[1])).item() == 0);
}

TEST_CASE("the newer ops name themselves in their errors") {
  const Tensor x = ones({2, 3}), image = ones({1, 2, 4, 4}), labels = arange(2);
  const std::pair<const char*, std::function<void()>> mistakes[] = {
      {"cumsum:", [&] { cumsum(x, 2); }},
      {"cumprod:", [&] { cumprod({}, 0); }},
      {"prod:", [&] { prod(x, {0, 0}); }},
      {"sort:", [&] { sort(ones({})); }},
      {"topk:", [&] { topk(x, 4); }},
      {"argmin:", [&] { argmin(zeros(0), 0); }},
      {"var:", [&] { var(x, 0, false, NAN); }},
      {"asinh:", [&] { asinh(Tensor()); }},
      {"atan2:", [&] { atan2(x, ones(2)); }},
      {"split:", [&] { split(x, 0); }},
      {"split:", [&] { split(x, {1, 1}, 1); }},
      {"split:", [&] { split(x, {3, -1}); }},
      {"split:", [&] { split(x, {1}); }},
      {"chunk:", [&] { chunk(x, 0); }},
      {"roll:", [&] { roll(x, {1, 1}, 0); }},
      {"repeat:", [&] { repeat(x, 2); }},
      {"repeat:", [&] { repeat(x, {1, std::int64_t{1} << 56}); }},
      {"tril:", [&] { tril(labels); }},
      {"one_hot:", [&] { one_hot(x, 2); }},
      {"one_hot: expected a label from 0 to 1, got -1", [&] { eval({one_hot(-labels, 2)}); }},
      {"meshgrid:", [&] { meshgrid({x}); }},
      {"randint:", [&] { randint(3, 3, 1); }},
      {"randint:", [&] { randint(0, 300, 1, DType::u8); }},
      {"rand_like:", [&] { rand_like(labels); }},
      {"set_random_state:", [&] { set_random_state(x); }},
      {"einsum:", [&] { einsum("ij,jk", {x}); }},
      {"einsum:", [&] { einsum("ij,jk", {x, x}); }},
      {"einsum:", [&] { einsum("i", {x}); }},
      {"einsum:", [&] { einsum("ii", {x}); }},
      {"einsum:", [&] { einsum("i..j", {x}); }},
      {"einsum:", [&] { einsum("ij->k", {x}); }},
      {"einsum:", [&] { einsum("ij->ii", {x}); }},
      {"einsum:", [&] { einsum("abcd,efgh,ij", {image, image, x}); }},
      {"solve:", [&] { solve(eye(3, 3), x); }},
      {"inverse:", [&] { inverse(x); }},
      {"det:", [&] { det(labels); }},
      {"conv_transpose:", [&] { conv_transpose(image, image); }},
      {"conv_transpose:", [&] { conv_transpose(image, ones({2, 1, 2, 2}), {.output_padding = 1}); }},
      {"conv_transpose:", [&] { conv_transpose(image, ones({2, 1, 2, 2}), {.padding = 3}); }},
      {"adaptive_avg_pool:", [&] { adaptive_avg_pool(image, 0); }},
      {"attention:", [&] { attention(x, x, transpose(x)); }},
      {"attention:", [&] { attention(x, x, x, {.mask = x}); }},
      {"attention:", [&] { attention(x, x, x, {.mask = labels}); }},
      {"huber_loss:", [&] { huber_loss(x, x, 0); }},
      {"cross_entropy:", [&] { cross_entropy(x, labels, {.weight = ones(2)}); }},
      {"cross_entropy:", [&] { cross_entropy(x, labels, {.label_smoothing = 2}); }},
      {"binary_cross_entropy_with_logits:", [&] { binary_cross_entropy_with_logits(x, ones(3)); }},
      {"binary_cross_entropy_with_logits:", [&] { binary_cross_entropy_with_logits(x, x, {.pos_weight = ones(2)}); }},
  };
  for (const auto& [words, mistake] : mistakes) check_error(mistake, {words});
}

TEST_CASE("det keeps its digits for points far from the origin, prod its zero, and asin its slope at the ends") {
  on_cpu_and_reference([] {
    const Tensor points = tensor({1000.1, 1000.3, 1000.2, 1000.7, 1000.5, 1000.9, 1000.4, 1000.8, 1000.1}, {3, 3});
    check_values(det(points), {140.146}, 2e-3);
    check_values(det(tensor({1, 1, 1, 1, 1 + 0x1p-13, 1, 1, 1, 1 + 0x1p-13}, {3, 3})), {0x1p-26});
    check_values(prod(concat({zeros(1), full(299, 2)})), {0});
    check_values(cumprod(tensor({0, NAN, 1}, 3), 0), {0, NAN, NAN});
    const Tensor ends = track(tensor({-1, 1}, 2));
    check_values(grad(sum(asin(ends)), {ends})[0], {INFINITY, INFINITY});
  });
}

}  // namespace
}  // namespace weft::test

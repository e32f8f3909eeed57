#include <cmath>

#include "support/primitives.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor slope(Tensor (*f)(const Tensor&), std::initializer_list<double> at) {
  const Tensor x = track(tensor(at, at.size()));
  return grad(sum(f(x)), {x})[0];
}

TEST_CASE("every primitive passes gradcheck to order 2") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  std::mt19937 random(1);
  for (const PrimitiveCase& primitive : primitive_cases()) {
    const Tensors inputs = {uniform(random, {2, 2, 3}, DType::f64, -2, 2),
                            uniform(random, {2, 2, 3}, DType::f64, -2, 2)};
    const auto f = [&](const Tensors& x) { return primitive.apply(x[0], x[1]); };
    if (f(inputs).dtype() != DType::f64) continue;
    const GradcheckReport report = gradcheck(f, inputs, {.order = 2});
    INFO(primitive.name << ": " << report);
    CHECK(report.ok);
    CHECK(report.checked >= 24);
  }
}

TEST_CASE("slopes at kinks, ties and extremes") {
  using X = const Tensor&;
  check_values(slope(abs, {-2, 0, 2}), {-1, 0, 1});
  check_values(slope(relu, {-2, 0, 2}), {0, 0, 1});
  check_values(slope(floor, {0.5}), {0});
  check_values(slope([](X x) { return clamp(x, 0, 1); }, {-1, 0, 1, 2}), {0, 1, 1, 0});
  check_values(slope([](X x) { return maximum(x, 1); }, {0, 1, 2}), {0, 0.5, 1});
  check_values(slope([](X x) { return max(x); }, {3, 1, 3}), {0.5, 0, 0.5});
  check_values(slope([](X x) { return pow(x, 0) + pow(x, 3); }, {0, 2}), {0, 12});
  check_values(slope(sigmoid, {-200, 200}), {0, 0}, 1e-30);
  check_values(slope(softplus, {-200, 200}), {0, 1}, 1e-30);
  check_values(slope([](X x) { return mask_fill(x, x < 0, 0) * tensor({NAN, 2}, 2); }, {-1, 1}), {0, 2});
}

TEST_CASE("grad takes leaves and intermediates, and gives zeros where there is no path") {
  const Tensor x = track(tensor({3}, {}));
  const Tensor unused = track(ones(2));
  const Tensor y = x * x;
  const Tensors gradients = grad(y * x + detach(y), {x, y, unused, x});
  check_values(gradients[0], {27});
  check_values(gradients[1], {3});
  check_values(gradients[2], {0, 0});
  check_values(gradients[3], {27});
  check_values(grad(grad(gradients[0], {x})[0], {x})[0], {6});
  check_values(grad(ones({}), {x})[0], {0});
  check_values(grad(track(y), {x})[0], {0});
  CHECK(grad(cast(y, DType::f64), {x})[0].dtype() == DType::f32);
  check_error([&] { return grad(y, {detach(x)}); }, {"grad", "untracked"});
  check_error([&] { return grad(unused, {unused}); }, {"grad", "[2]"});
  check_error([&] { return vjp(unused, {unused}, ones(3)); }, {"vjp", "[2]", "[3]"});
  check_error([] { return track(arange(2)); }, {"track", "i64"});
}

TEST_CASE("an op that has nothing to do still gives a tensor with a gradient of its own") {
  using X = const Tensor&;
  const std::vector<Tensor (*)(X)> idle_ops = {
      [](X x) { return slice(x, 0, 0, 1); },
      [](X x) { return reshape(x, {1, 1, 3}); },
      [](X x) { return flatten(x, 2); },
      [](X x) { return squeeze(x, 2); },
      [](X x) { return permute(x, {0, 1, 2}); },
      [](X x) { return transpose(x, 1, 1); },
      [](X x) { return expand(x, {1, 1, 3}); },
      [](X x) { return flip(x, {}); },
      [](X x) { return concat({x}); },
      [](X x) { return pad(x, 0, 0); },
      [](X x) { return pad(x, 0, 0, Padding::border); },
      [](X x) { return cast(x, DType::f32); },
      [](X x) { return sum(x, 0, true); },
      [](X x) { return mean(x, 0, true); },
      [](X x) { return max(x, 0, true); },
      [](X x) { return min(x, 0, true); },
      [](X x) { return dropout(x, 0); },
      [](X x) { return resize(x, 3); },
      [](X x) { return resize(x, 3, {.mode = Mode::nearest}); },
      [](X x) { return resize_flow(x, 3); },
      [](X x) { return box_filter(x, 1); },
      [](X x) { return gaussian_blur(x, 0); },
      [](X x) { return max_pool(x, 1); },
      [](X x) { return avg_pool(x, 1); },
      [](X x) { return extract_patches(x, 1); },
      [](X x) { return integrate_velocity(x, 0); },
      [](X x) { return pow(x, 1); },
      [](X x) { return vjp(x, {x}, x)[0]; },
  };
  const Tensor x = track(ones({1, 1, 3}));
  for (std::size_t i = 0; i < idle_ops.size(); ++i) {
    INFO("op " << i);
    const Tensor same = idle_ops[i](x);
    const Tensors gradients = grad(sum(same) + sum(2 * x), {same, x});
    check_values(gradients[0], {1, 1, 1});
    check_values(gradients[1], {3, 3, 3});
  }
}

TEST_CASE("what is compared with a maximum agrees with it, whatever was read before") {
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    const Tensor x = track(uniform(random, {300, 300}, DType::f64));
    const Tensor sums = sum(x * x, 0), top = max(sums, 0, true), bottom = min(sums, 0, true);
    eval({top, bottom, sum(x * x * x, 1), sum(x * x * x, 0)});
    CHECK(sum(not_equal(grad(sum(top), {x})[0], 0)).item() == 300);
    CHECK(sum(not_equal(grad(sum(bottom), {x})[0], 0)).item() == 300);
    CHECK(argmax(sums, 0).item() < 300);
  }
}

TEST_CASE("an evaluated output can still be differentiated") {
  const Tensor x = track(tensor({2}, {}));
  const Tensor loss = x * x * x;
  CHECK(loss.item() == 8);
  check_values(grad(loss, {x})[0], {12});
}

TEST_CASE("jvp is the directional derivative, and can be differentiated") {
  const Tensor a = track(tensor({1, 2}, 2));
  const auto f = [](const Tensors& x) { return x[0] * x[0] * x[1]; };
  const Tensor derivative = jvp(f, {a, a}, {tensor({1, 0}, 2), tensor({0, 1}, 2)});
  check_values(derivative, {2, 4});
  check_values(grad(sum(derivative), {a})[0], {4, 4});
  check_values(jvp([](const Tensors&) { return ones(1); }, {a}, {a}), {0});
  check_error([&] { return jvp(f, {a, a}, {a}); }, {"jvp", "2", "1"});
}

TEST_CASE("gradients of gradients free their memory when dropped") {
  const std::int64_t live = stats().live_bytes;
  {
    const Tensor x = track(rand(1000));
    const Tensor first = grad(sum(exp(x) * x), {x})[0];
    eval({first, grad(sum(square(first)), {x})[0]});
    CHECK(stats().live_bytes > live);
  }
  CHECK(stats().live_bytes == live);
}

TEST_CASE("the gradients of slices of slices, and of gathers from reshapes, add into one buffer") {
  std::mt19937 random(11);
  const Tensor x = track(uniform(random, {60, 70}, DType::f64)), index = tensor({5, 5, 4100}, 3, DType::i64);
  const Tensor rows = slice(x, 0, 1, to_end, 2), window = slice(slice(rows, 0, 2, 20, 3), 1, 4, 50, 5);
  const Tensor loss = sum(window) + sum(slice(rows, 1, 9)) + sum(gather(flatten(x), 0, index));
  std::vector<double> expected(x.numel());
  for (int row = 1; row < 60; row += 2) std::fill_n(expected.begin() + std::int64_t{70} * row + 9, 61, 1);
  for (int row = 5; row < 41; row += 6) {
    for (int column = 4; column < 50; column += 5) expected[70 * row + column] += 1;
  }
  expected[5] += 2;
  expected[4100] += 1;
  const Tensor gradient = grad(loss, {x})[0];
  CHECK(cost_of({gradient}).peak_bytes < x.numel() * 8 * 5 / 4);
  check_values(gradient, expected);

  // A view whose gradient is asked for is not skipped.
  const Tensors both = grad(loss, {rows, x});
  CHECK(sum(both[0]).item() == 6 * 10 + 30 * 61);
  check_values(both[1], expected);
}

TEST_CASE("the square of a length has its curvature at 0") {
  const auto check_curvature = [](double expected, const std::function<Tensor(const Tensor&)>& of_length) {
    for (const Function& length : {Function([](const Tensors& in) { return norm(in[0], 1); }),
                                   Function([](const Tensors& in) { return abs(in[0]); })}) {
      const Tensor x = tensor({0, 0, 3, -4}, {2, 2});
      const Tensor found = hessian([&](const Tensors& in) { return sum(of_length(length(in))); }, {x})[0][0];
      check_close(reshape(found, {4, 4}), expected * eye(4, 4), 1e-6);
    }
  };
  check_curvature(2, [](const Tensor& r) { return square(r); });
  check_curvature(2, [](const Tensor& r) { return pow(r, 2); });
  check_curvature(-1, [](const Tensor& r) { return -0.5 * r * r; });
  check_curvature(0.5, [](const Tensor& r) { return square(r / 2); });
  check_curvature(10, [](const Tensor& r) { return square(r * tensor({1, 2}, {2, 1, 1})); });
  check_values(hessian([](const Tensors& in) { return norm(in[0]) * norm(in[0]); }, {zeros({1})})[0][0], {2});
  const Tensor peak = hessian([](const Tensors& in) { return exp(-square(norm(in[0]))); }, {zeros({2})})[0][0];
  check_values(peak, {-2, 0, 0, -2});
}

}  // namespace
}  // namespace weft::test

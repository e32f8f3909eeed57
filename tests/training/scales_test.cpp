// Updates, norms and losses on numbers that are very small, very large, or far from zero.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

double after_steady_gradients(RMSprop& optimizer, const Parameter& x, int steps) {
  for (int step = 0; step < steps; ++step) optimizer.apply({full({1}, 0.7, x.dtype())});
  return x.value().item();
}

TEST_CASE("centred RMSprop follows a steady gradient in f32 as in f64, also when it is resumed") {
  const RMSpropOptions options = {.learning_rate = 1e-3, .centered = true};
  const Parameter x(zeros({1}, GENERATE(DType::f32, DType::f64)));
  RMSprop first({x}, options);
  after_steady_gradients(first, x, 1400);
  NamedTensors state = first.state();
  check_values(state.at("0.square_avg"), {0.49}, 1e-5);
  const Tensor start = x.value();
  const double end = after_steady_gradients(first, x, 100);
  CHECK(end == Approx(-374.6).epsilon(0.01));

  const auto resumed = [&] {
    const Parameter y(start);
    RMSprop second({y}, options);
    second.load_state(state);
    return after_steady_gradients(second, y, 100);
  };
  CHECK(resumed() == end);
  state.erase("0.grad_var");
  CHECK(resumed() == Approx(end).epsilon(0.3));
}

TEST_CASE("Adam's weight decay acts even if it is below a weight's last bit") {
  std::mt19937 random(1);
  const double decay = GENERATE(1e-4, 4e-4);
  const Parameter plain(ones({4000})), decayed(ones({4000}));
  Adam adam({plain}, {.learning_rate = 1e-4});
  adam.add_group({decayed}, {.weight_decay = decay});
  for (int step = 0; step < 500; ++step) adam.apply(Tensors(2, uniform(random, {4000})));
  CHECK(mean(plain.value() - decayed.value()).item() == Approx(500 * 1e-4 * decay).epsilon(0.03));
}

TEST_CASE("a slow moving average keeps moving, and is saved whole in the parameter's dtype") {
  Parameter x(ones({1}));
  MovingAverage average({x}, 0.9999);
  average.update();
  x.assign(full({1}, 1.0005));
  for (int step = 0; step < 5000; ++step) {
    if (step % 50 == 0) {
      const NamedTensors state = average.state();
      average = MovingAverage({x}, 0.9999);
      average.load_state(state);
    }
    average.update();
  }
  CHECK(average.values()[0].item() - 1 == Approx(5e-4 * (1 - std::exp(-0.5))).epsilon(1e-3));
  CHECK(average.values()[0].dtype() == DType::f32);
  CHECK(average.state().at("0.average").dtype() == DType::f32);
}

TEST_CASE("an average that keeps nothing is the last value, however large the one before") {
  Parameter x(full({1}, 1e9));
  MovingAverage average({x}, 0);
  average.update();
  x.assign(full({1}, 3));
  average.update();
  check_values(average.values()[0], {3});

  const nn::BatchNorm norm(1, {.momentum = 1});
  eval({norm(tensor({-1e4, 1e4}, {2, 1})), norm(tensor({1, 3}, {2, 1}))});
  check_values(norm.running_var, {2});
}

TEST_CASE("BatchNorm far from zero has the results and gradients that it has at zero") {
  const Tensor deviations = tensor({0, 0, 0.0625}, {3, 1}), cotangent = tensor({1, -2, 0.5}, {3, 1});
  const auto run = [&](double offset) {
    const nn::BatchNorm norm(1, {.momentum = 1});
    const Tensor x = track(deviations + offset), y = norm(x);
    return Tensors{y, vjp(y, {x}, cotangent)[0], norm.running_var};
  };
  const Tensors near = run(0), far = run(1e6);
  check_values(far[0], {-0.70307, -0.70307, 1.40614}, 1e-5);
  for (std::size_t i = 0; i < near.size(); ++i) check_close(far[i], near[i], 1e-5);
}

TEST_CASE("BatchNorm's running mean does not stall far from zero") {
  const nn::BatchNorm norm(1, {.momentum = 0.01});
  for (int step = 0; step < 2000; ++step) eval({norm(tensor({99999.5, 100000.5}, {2, 1}))});
  check_values(norm.running_mean, {100000});
}

TEST_CASE("a channel keeps both running statistics if either is not finite") {
  const nn::BatchNorm norm(2, {.momentum = 0.5});
  eval({norm(tensor({3e20, 1, -1e20, 3}, {2, 2}))});
  eval({norm(tensor({1e39, 2, 1e39, 2}, {2, 2}, DType::f64))});
  check_values(norm.running_mean, {0, 1.5});
  check_values(norm.running_var, {1, 0.75});
}

TEST_CASE("a norm layer whose squares overflow gives NaN, in that row alone") {
  const Tensor x = tensor({1e20, -1e20, 100, -100}, {2, 2}), expected = tensor({NAN, NAN, 1, -1}, {2, 2});
  check_close(layer_norm(x), expected, 1e-6);
  check_close(nn::RMSNorm(2)(x), expected, 1e-6);
  check_close(nn::GroupNorm(1, 2)(x), expected, 1e-6);
  check_close(transpose(nn::BatchNorm(2)(transpose(x))), expected, 1e-6);
}

TEST_CASE("L-BFGS finds the minimum at any scale of the loss and of the parameters") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const bool searches = GENERATE(false, true);
  for (const auto& [height, width] : {std::pair{1.0, 1.0}, {1e-6, 1}, {1e-20, 1}, {1e8, 1}, {1e-12, 1e-6}, {1, 1e5}}) {
    CAPTURE(dtype, searches, height, width);
    const Parameter x(tensor({1, 1}, {2}, dtype) * width);
    LBFGS lbfgs({x}, {.max_iter = 100, .line_search = searches});
    for (int step = 0; step < 5; ++step)
      lbfgs.step([&] { return height * sum(tensor({1, 7}, {2}) * square(x / width - tensor({3, -1}, {2}))); });
    check_values(x.value() / width, {3, -1}, 1e-3);
  }
}

TEST_CASE("L-BFGS does not leap because one parameter is large") {
  const Tensor best = tensor({2000, 0}, {2}, DType::f64);
  const Parameter x(best + tensor({0, 0.3}, {2}));
  LBFGS({x}, {.max_iter = 50}).step([&] { return -sum(exp(-square((x - best) * 2))); });
  CHECK(max(abs(x - best)).item() < 1e-4);
}

TEST_CASE("Adam leaves an infinite parameter as it is") {
  const Parameter bias(tensor({-INFINITY}, {1}));
  Adam({bias}, {.weight_decay = GENERATE(0.0, 0.1)}).apply({zeros({1})});
  check_values(bias.value(), {-INFINITY});
}

TEST_CASE("clipping leaves a short gradient alone, and gives a long one the limit's length") {
  const auto clipped = [](double scale, double limit, DType dtype) {
    const Tensors parts = clip_by_norm({full({1}, 3 * scale, dtype), full({1}, 4 * scale, dtype)}, limit);
    return cast(concat(parts), DType::f64);
  };
  check_close(clipped(1e-8, 1e-7, DType::f32), cast(tensor({3e-8, 4e-8}, {2}), DType::f64));
  check_values(clipped(0, 0, DType::f32), {0, 0});
  for (const auto& [scale, limit] : {std::pair{1e-8, 1e-8}, {1e37, 1e-10}, {1, 1}})
    check_values(clipped(scale, limit, DType::f32) / limit, {0.6, 0.8}, 1e-6);
  for (const auto& [scale, limit] : {std::pair{1e200, 1.0}, {1e200, 1e-200}, {1e-200, 1e-200}})
    check_values(clipped(scale, limit, DType::f64) / limit, {0.6, 0.8}, 1e-12);
}

TEST_CASE("local_ncc does not depend on an image's brightness") {
  std::mt19937 random(2);
  const auto picture = [&] { return evaluated(gaussian_blur(uniform(random, {1, 2, 32, 32}, DType::f32, 0, 1), 1)); };
  const Tensor a = picture(), b = a + picture(), expected = local_ncc(a, b);
  for (const double scale : {1 / 255.0, 1e-12, 1e12}) {
    CAPTURE(scale);
    check_close(local_ncc(a * scale, b * tensor({1, scale}, {2, 1, 1})), expected, 1e-3);
  }
  const Tensor faint = 0.5 + cast(a, DType::f64) * 1e-4;
  CHECK(min(local_ncc(faint, faint)).item() > 0.999);
  const Tensor holed = where(arange(32) < 1, NAN, a * 1e-3);
  CHECK(min(slice(local_ncc(holed, holed), 3, 6)).item() > 0.999);
  CHECK(max(local_ncc(zeros_like(a), b)).item() == 0);
  CHECK(all(is_finite(local_ncc(a * 1e-25, b))).item() == 1);
  const Function ncc = [](const Tensors& in) { return local_ncc(in[0] * 1e-3, in[1], 3); };
  CHECK_THAT(ncc, passes_gradcheck({uniform(random, {1, 1, 5, 6}), uniform(random, {1, 1, 5, 6})}));
}

}  // namespace
}  // namespace weft::test

// Inputs on which the obvious formula loses its digits. The expected values are exact, or from 50-digit arithmetic.
#include <cmath>
#include <limits>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

/// Relative to each element, however small.
void check_each(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  const std::vector<double> values = actual.to_vector<double>();
  REQUIRE(values.size() == expected.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    INFO("element " << i << " is " << values[i] << ", expected " << expected[i]);
    CHECK(std::abs(values[i] - expected[i]) <= tolerance * std::abs(expected[i]));
  }
}

Backend any_backend() { return GENERATE(Backend::reference, Backend::cpu); }

template <class T>
void check_division_and_roots() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, Limits::infinity(), Limits::max(), Limits::min(), Limits::denorm_min()};
  for (int n = 1; n <= 1000; ++n) values.push_back(static_cast<T>(n));
  std::mt19937 random(1);
  for (const T value : exp(40 * uniform(random, 500, DType::f64)).to_vector<T>()) values.push_back(value);

  std::vector<T> roots, quotients;
  for (const T a : values) {
    roots.push_back(std::sqrt(a));
    for (const T b : values) quotients.push_back(a / b);
  }
  const Tensor x = from_data(values, values.size());
  const auto mismatches = [](const Tensor& actual, const std::vector<T>& expected) {
    return closeness(actual, from_data(expected, actual.shape()), {0, 0}).mismatches;
  };
  CHECK(mismatches(unsqueeze(x, 1) / x, quotients) == 0);
  CHECK(mismatches(sqrt(x), roots) == 0);
}

TEST_CASE("division and square roots are exactly rounded") {
  const BackendScope use(any_backend());
  check_division_and_roots<float>();
  check_division_and_roots<double>();
}

TEST_CASE("circular padding reads the first pixel at every multiple of the width") {
  const BackendScope use(any_backend());
  for (const Impl impl : {Impl::automatic, Impl::composed}) {
    for (int width = 2; width <= 64; ++width) {
      const Tensor image = reshape(arange(width, DType::f32), {1, 1, width});
      const Tensor points = reshape((arange(32, DType::f32) - 16) * width, {1, 32, 1});
      const Tensor read =
          grid_sample(image, points, {.padding = Padding::circular, .coords = Coords::pixel, .impl = impl});
      CHECK(max(read).item() == 0);
    }
  }
}

TEST_CASE("layer_norm of a constant row is 0, and an offset changes nothing") {
  const BackendScope use(any_backend());
  for (const int length : {3, 7, 1000}) {
    CHECK(max(abs(layer_norm(evaluated(full({2, length}, 30000.7))))).item() == 0);
  }
  const Tensor row = tensor({0, 1, 3, 7, 2}, 5);
  check_close(layer_norm(evaluated(row + 1e7)), layer_norm(row), 1e-6);
  std::mt19937 random(1);
  const Tensor spike_first = evaluated(concat({full(1, 1e4), 0.01 * uniform(random, 4095, DType::f32)}, 0));
  check_close(cast(slice(layer_norm(spike_first), 0, 1), DType::f64),
              slice(layer_norm(cast(spike_first, DType::f64)), 0, 1), 1e-5);
}

TEST_CASE("gelu keeps its left tail") {
  const BackendScope use(any_backend());
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = track(tensor({-3, -6, -10}, 3, dtype));
    const double tolerance = dtype == DType::f32 ? 2e-5 : 1e-9;
    check_each(gelu(x), {-4.0496940949e-3, -5.9195258702e-9, -7.6198530242e-23}, tolerance);
    check_each(grad(sum(gelu(x)), {x})[0], {-1.1945647204e-2, -3.5468709454e-8, -7.6184000965e-22}, tolerance);
  }
}

TEST_CASE("a confident prediction keeps its small loss and gradient") {
  const BackendScope use(any_backend());
  constexpr double small = 2.0611536e-9;
  const Tensor logits = track(tensor({20, 0}, {1, 2}));
  check_each(log_softmax(logits), {-small, -20}, 1e-5);
  for (const Tensor& labels : {zeros(1, DType::i64), tensor({1, 0}, {1, 2})}) {
    const Tensor loss = cross_entropy(logits, labels);
    check_each(loss, {small}, 1e-5);
    check_each(grad(loss, {logits})[0], {-small, small}, 1e-5);
  }
}

TEST_CASE("millions of additions to a few places keep their digits") {
  const BackendScope use(any_backend());
  constexpr std::int64_t count = 1'200'000;
  for (const std::int64_t places : {1, 3, 40}) {
    const Tensor index = evaluated(remainder(arange(count), places));
    const std::vector<double> expected(places, 0.1 * static_cast<double>(count / places));
    check_each(scatter_add(zeros(places), 0, index, evaluated(full(count, 0.1))), expected, 1e-4);
  }
}

TEST_CASE("a gradient that piles up on the border keeps its digits") {
  const SampleOptions options = {.mode = GENERATE(Mode::nearest, Mode::linear),
                                 .padding = Padding::border,
                                 .impl = GENERATE(Impl::fused, Impl::composed)};
  const Tensor image = track(ones({1, 1, 4, 4})), outside = evaluated(full({1, 1200, 1200, 2}, 3));
  check_each(max(grad(0.1 * sum(grid_sample(image, outside, options)), {image})[0]), {144000}, 1e-4);
}

TEST_CASE("a small flow is as exact far from the origin as near it") {
  const SampleOptions options = {.padding = GENERATE(Padding::zeros, Padding::border, Padding::reflection),
                                 .impl = GENERATE(Impl::fused, Impl::composed)};
  const Tensor stripes = remainder(arange(8192, DType::f32), 2);
  const Tensor line = flow_sample(reshape(stripes, {1, 1, 8192}), full({1, 1, 8192}, 1e-4), options);
  check_each(select(line, 2, 8000), {1e-4}, 1e-5);

  const Tensor image = track(expand(stripes, {1, 1, 4, 8192})), flow = track(full({1, 2, 4, 8192}, 1e-4));
  const Tensor sample = select(select(flow_sample(image, flow, options), 3, 8000), 2, 1);
  check_each(sample, {1e-4}, 1e-5);
  const Tensors gradients = grad(sum(sample), {image, flow});
  check_each(sum(select(gradients[0], 3, 8001)), {1e-4}, 1e-5);
  check_each(sum(select(gradients[1], 1, 0)), {1}, 1e-5);
}

TEST_CASE("ssim of bright pictures is what f64 gives, and of bytes what their fractions give") {
  std::mt19937 random(1);
  const Shape shape = {1, 1, 32, 32};
  for (const double noise : {1e-3, 0.1}) {
    const Tensor a = uniform(random, shape, DType::f32, 200, 200 + noise);
    const Tensor b = uniform(random, shape, DType::f32, 200, 200 + noise);
    CHECK(max(abs(ssim(a, b))).item() <= 1);
    check_close(cast(ssim(a, b), DType::f64), ssim(cast(a, DType::f64), cast(b, DType::f64)), 1e-3);
  }
  const auto on_black = [&] {
    return evaluated(where(arange(32) < 2, 0, 255 + 0.1 * uniform(random, shape, DType::f32)));
  };
  const Tensor scan = on_black(), other = on_black();
  check_close(cast(ssim(scan, other), DType::f64), ssim(cast(scan, DType::f64), cast(other, DType::f64)), 1e-3);
  const Tensor a = uniform(random, shape, DType::u8, 100, 104), b = uniform(random, shape, DType::u8, 100, 104);
  check_close(ssim(a, b), ssim(a / 255.0, b / 255.0), 1e-6);
  check_error([&] { return ssim(cast(a, DType::i32), b); }, {"ssim", "range", "i32"});
}

TEST_CASE("a mean is finite where its sum is not") {
  const BackendScope use(any_backend());
  for (const auto& [dtype, large] : {std::pair{DType::f32, 3e38}, {DType::f64, 1e308}}) {
    const Tensor x = evaluated(full({3, 20'000}, large, dtype));
    check_each(mean(x), {large}, 1e-6);
    check_each(mean(x, 1), {large, large, large}, 1e-6);
    check_each(masked_mean(x, arange(20'000) < 5), {large}, 1e-6);
    check_each(l1_loss(x, zeros({}, dtype)), {large}, 1e-6);
  }
  check_each(mean(full(4, 0x1p-149)), {0x1p-149}, 0);
}

TEST_CASE("a user's sums are never regrouped") {
  const Tensor a = tensor({1e8, -1e8}, 2), b = tensor({1, 1}, 2);
  check_values(sum(a, 0, true) + sum(b, 0, true), {2});
  check_values(sum(a, 0, true) - sum(b, 0, true), {-2});
}

}  // namespace
}  // namespace weft::test

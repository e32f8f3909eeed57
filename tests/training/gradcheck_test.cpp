#include <cmath>
#include <sstream>

#include "support/tensors.hpp"

using namespace weft;
using namespace weft::test;

namespace {

using In = const Tensors&;

/// x[0] * x[1], with the gradients that `backward` gives.
Function product_with(const std::function<Tensors(In, const Tensor&)>& backward) {
  return CustomOp({.name = "product", .composed = [](In x) { return x[0] * x[1]; }, .backward = backward});
}

Tensors factors() { return {tensor({1, 2, 3}, 3), tensor({0.5, -1, 4}, 3)}; }

template <class Printable>
std::string printed(const Printable& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

}  // namespace

TEST_CASE("gradcheck passes a right gradient, in f64, and leaves integer inputs and the generator alone") {
  manual_seed(1);
  const Tensor expected_draw = rand(3);
  manual_seed(1);
  const Function f = [](In x) {
    CHECK(x[0].dtype() == DType::f64);
    return sin(index_select(x[0], 0, x[1])) * x[2];
  };
  const int order = GENERATE(1, 2, 3);
  const GradcheckReport report =
      gradcheck(f, {tensor({1, 2, 3}, 3), tensor({2, 0}, 2, DType::i64), tensor({4}, {})}, {.order = order});
  INFO(report);
  CHECK(report);
  CHECK(report.checked == 4 * order);
  CHECK(report.kinks == 0);
  CHECK(report.worst_error < 1e-7);
  check_close(rand(3), expected_draw);
}

TEST_CASE("gradcheck finds one wrong element and names it") {
  const Function wrong = product_with(
      [](In x, const Tensor& g) { return Tensors{g * x[1], g * x[0] * tensor({1, 1, 1.001}, 3, DType::f64)}; });
  const GradcheckReport report = gradcheck([&](In x) { return sum(wrong(x)); }, factors());
  CHECK(!report);
  CHECK(report.input == 1);
  CHECK(report.element == 2);
  CHECK(report.analytic == Approx(3.003));
  CHECK(report.numeric == Approx(3));
  CHECK(printed(report).find("input 1, element 2: analytic 3.003, numeric 3") != std::string::npos);
}

TEST_CASE("gradcheck finds gradients that are missing, NaN, permuted or deaf to the cotangent") {
  CHECK(!gradcheck([](In x) { return x[0] * detach(x[1]); }, factors()));
  CHECK(!gradcheck([](In x) { return detach(x[0]); }, factors()));
  CHECK(!gradcheck(product_with([](In x, const Tensor& g) { return Tensors{g * x[1], g * NAN}; }), factors()));
  CHECK(
      !gradcheck(product_with([](In x, const Tensor& g) { return Tensors{flip(g, 0) * x[1], g * x[0]}; }), factors()));
  const Function deaf = product_with([](In x, const Tensor&) { return Tensors{x[1], x[0]}; });
  CHECK(!gradcheck(deaf, factors()));
  CHECK(!gradcheck(deaf, {tensor({2}, {}), tensor({3}, {})}));
}

TEST_CASE("gradcheck at order 2 finds what order 1 cannot") {
  const Function frozen = product_with([](In x, const Tensor& g) { return Tensors{g * detach(x[1]), g * x[0]}; });
  CHECK(gradcheck(frozen, factors()));
  const GradcheckReport report = gradcheck(frozen, factors(), {.order = 2});
  CHECK(!report);
  CHECK(report.input == 1);

  const Function cut = product_with([](In x, const Tensor& g) { return Tensors{detach(g) * x[1], g * x[0]}; });
  CHECK(gradcheck(cut, factors()));
  CHECK(gradcheck(cut, factors(), {.order = 2}).input == -1);
}

TEST_CASE("gradcheck counts corners, jumps and the edges of a domain apart") {
  const auto counts = [](const Function& f, const Tensor& x, int order) {
    const GradcheckReport report = gradcheck(f, {x}, {.order = order});
    INFO(report);
    CHECK(report.ok);
    return std::pair{report.checked, report.kinks};
  };
  using Counts = std::pair<std::int64_t, std::int64_t>;
  const Tensor x = tensor({-0.5, 0, 0.25}, 3);
  CHECK(counts([](In v) { return relu(v[0]); }, x, 1) == Counts{2, 1});
  CHECK(counts([](In v) { return abs(v[0]); }, x, 1) == Counts{2, 1});
  CHECK(counts([](In v) { return abs(v[0]); }, x, 2) == Counts{4, 2});
  CHECK(counts([](In v) { return v[0] * abs(v[0]); }, x, 2) == Counts{5, 1});
  CHECK(counts([](In v) { return floor(v[0]); }, x, 1) == Counts{2, 1});
  CHECK(counts([](In v) { return where(v[0] > 0, 1.0, 0.0) - where(v[0] < 0, 1.0, 0.0); }, x, 1) == Counts{2, 1});
  CHECK(counts([](In v) { return sqrt(v[0]); }, x, 1) == Counts{1, 2});
  CHECK(counts([](In v) { return max(v[0]); }, tensor({2, 1, 2}, 3), 1) == Counts{1, 2});
  CHECK(counts([](In v) { return 2 * v[0]; }, tensor({1, NAN, INFINITY}, 3), 1) == Counts{1, 2});
  // Narrower steps get past a corner that lies within the first one.
  const Tensor near_corner = linspace(-9e-7, 9e-7, 54, DType::f64);
  CHECK(counts([](In v) { return relu(v[0]); }, near_corner, 1) == Counts{54, 0});
  CHECK(!gradcheck([](In v) { return relu(v[0]) + 0.01 * detach(relu(v[0])); }, {near_corner}));
}

TEST_CASE("gradcheck allows for outputs that move by less than their rounding") {
  for (const double gap : {10, 20, 25, 30, 33, 36, 45, 200}) {
    INFO(gap);
    CHECK(gradcheck([](In v) { return softmax(v[0]); }, {tensor({0, gap}, 2)}));
  }
  CHECK(!gradcheck([](In v) { return softmax(v[0] + 0.01 * detach(v[0])); }, {tensor({0, 20}, 2)}));
}

TEST_CASE("gradcheck is as strict at the kinks of a tiny loss") {
  const double scale = GENERATE(1.0, 1e-8, 1e-12, 1e-30);
  for (const Function& f :
       std::vector<Function>{[](In v) { return sum(relu(v[0])); }, [](In v) { return max(v[0]); }}) {
    for (const std::int64_t size : {2, 3, 5, 11, 17}) {
      INFO(scale << " on " << size);
      CHECK(gradcheck([&](In v) { return scale * f(v); }, {zeros(size)}, {.order = 2}));
      CHECK(gradcheck([&](In v) { return scale * f({v[0] - 1}); }, {ones(size)}));
      for (const double factor : {-1.0, 0.0, 1.01})
        CHECK(!gradcheck([&](In v) { return scale * (factor * f(v) + (1 - factor) * detach(f(v))); }, {zeros(size)}));
    }
  }
  for (std::int64_t ties = 2; ties <= 20; ++ties) CHECK(gradcheck([](In v) { return max(v[0]); }, {ones(ties)}));
}

TEST_CASE("gradcheck passes no wrong gradient that noise or a NaN hides") {
  const Tensor x = tensor({0.3, -0.7, 1.2}, 3);
  const auto planted = [](const Tensor& v, double factor) { return factor * v + (1 - factor) * detach(v); };
  CHECK(!gradcheck([&](In v) { return 1e14 + sum(sin(planted(v[0], 0))); }, {x}));
  CHECK(!gradcheck([&](In v) { return 1e18 + sum(sin(planted(v[0], -1))); }, {x}));
  CHECK(!gradcheck([&](In v) { return 1 + 1e-13 * sum(sin(planted(v[0], -1))); }, {x}));
  const auto through_f32 = [](const Tensor& v) { return cast(1000 + sum(sin(cast(v, DType::f32))), DType::f64); };
  CHECK(!gradcheck([&](In v) { return 1e-9 * through_f32(planted(v[0], 1.01)); }, {x}));
  CHECK(gradcheck([](In v) { return log(v[0]); }, {x}));
  // The second term is 0, with a slope of infinity minus infinity.
  const auto nan_slope = [](const Tensor& v) { return sqrt(v - detach(v)) - sqrt(v - detach(v)); };
  CHECK(!gradcheck([&](In v) { return log(v[0]) + nan_slope(v[0]); }, {x}));
}

TEST_CASE("gradcheck does not take curvature or large values for kinks") {
  const auto check_smooth = [](const Function& f, const Tensor& x, const GradcheckOptions& options) {
    const GradcheckReport report = gradcheck(f, {x}, options);
    INFO(report);
    CHECK(report.ok);
    CHECK(report.kinks == 0);
    CHECK(!gradcheck([&](In v) { return f(v) + 0.1 * detach(f(v)); }, {x}, options));
  };
  check_smooth([](In v) { return sin(1000 * v[0]); }, tensor({0.1, 0.2, 0.3}, 3), {.order = 2});
  check_smooth([](In v) { return 1 / v[0]; }, tensor({1e-3, 5}, 2), {});
  check_smooth([](In v) { return v[0] + 1e6; }, tensor({0.1, 0.2}, 2), {});
  check_smooth([](In v) { return 3 * v[0]; }, tensor({1e9}, 1), {.step = 1e-3});
  check_smooth([](In v) { return exp(v[0]); }, tensor({0.1, 2}, 2), {.step = 1e-2});
}

TEST_CASE("gradcheck at an identity warp checks the image and counts the transform's kinks") {
  const SampleOptions options = {.padding = GENERATE(Padding::zeros, Padding::border),
                                 .impl = GENERATE(Impl::composed, Impl::automatic)};
  const int order = GENERATE(1, 2);
  std::mt19937 random(1);
  const Tensors inputs = {uniform(random, {1, 1, 3, 4}), unsqueeze(eye(2, 3), 0)};
  const Function warp = [&](In x) { return affine_sample(x[0], x[1], {3, 4}, options); };
  const GradcheckReport report = gradcheck(warp, inputs, {.order = order});
  INFO(report);
  CHECK(report.ok);
  CHECK(report.checked == 12 * order);
  CHECK(report.kinks == 6 * order);
  CHECK(!gradcheck([&](In x) { return warp({x[0] + 0.01 * detach(x[0]), x[1]}); }, inputs, {.order = order}));
}

TEST_CASE("gradcheck refuses what it cannot judge") {
  const Function f = [](In x) { return x[0]; };
  const Tensor x = ones(2);
  check_error([&] { gradcheck({}, {x}); }, {"gradcheck", "function"});
  check_error([&] { gradcheck(f, {Tensor()}); }, {"gradcheck"});
  check_error([&] { gradcheck(f, {arange(2)}); }, {"gradcheck", "floating"});
  check_error([&] { gradcheck([](In) { return Tensor(); }, {x}); }, {"gradcheck", "return"});
  check_error([&] { gradcheck(f, {x}, {.order = 0}); }, {"gradcheck", "order"});
  check_error([&] { gradcheck(f, {x}, {.step = 0}); }, {"gradcheck", "step"});
  check_error([&] { gradcheck(f, {x}, {.tolerance = NAN}); }, {"gradcheck", "tolerance"});
  check_error([&] { gradcheck([](In v) { return cast(v[0], DType::f32); }, {x}); }, {"gradcheck", "f32"});
  check_error([&] { gradcheck([](In v) { return v[0] * rand(2); }, {x}); }, {"gradcheck", "same values"});
  check_error([&] { gradcheck([](In v) { return log(-v[0]); }, {x}); }, {"gradcheck", "finite"});
}

TEST_CASE("a check that could judge nothing is not ok, and says what to do") {
  const auto check_obstacle = [](const Function& f, const Tensor& x, const std::string& advice) {
    const GradcheckReport report = gradcheck(f, {x}, {.order = 2});
    INFO(report);
    CHECK(!report.ok);
    CHECK(printed(report).find(advice) != std::string::npos);
  };
  check_obstacle([](In v) { return v[0]; }, zeros({0, 2}), "no elements; pass some");
  check_obstacle([](In v) { return sqrt(v[0]) + sqrt(-v[0]); }, zeros(2), "choose others");
  check_obstacle([](In v) { return sin(v[0]) + 1e14; }, ones(2), "take large constants out");
}

TEST_CASE("gradcheck passes a gradient that is exactly zero, however it comes about") {
  const Tensor x = tensor({0.3, -0.7, 1.1}, 3);
  for (const Function& f : std::vector<Function>{
           [](In v) { return 0 * v[0]; },
           [](In v) { return relu(v[0] - 5); },
           [](In v) { return sum(softmax(v[0])); },
           [](In v) { return 1 + 1e-20 * sin(v[0]); },
           [](In v) { return square(sin(v[0])) + square(cos(v[0])); },
           [](In v) { return 1e6 * sum(layer_norm(v[0])); },
           [&](In v) { return mse_loss(v[0], x); },
       }) {
    const GradcheckReport report = gradcheck(f, {x}, {.order = 2});
    INFO(report);
    CHECK(report.ok);
    CHECK(!gradcheck([&](In v) { return f(v) + 1e-3 * sum(v[0] - detach(v[0])); }, {x}));
  }
}

double output_error(const Comparison& comparison) { return comparison.results.at(0).closeness.largest_error; }

TEST_CASE("compare reports the differences in the output and in each gradient") {
  const Function first = [](In x) { return sum(x[0] * x[1] + x[2]); };
  const Function second = [](In x) { return sum(x[0] * x[1] + detach(x[2])) + 0.5; };
  const Tensors inputs = {tensor({1, 2}, 2), arange(2), tensor({3, 4}, 2)};
  const Comparison comparison = compare(first, second, inputs, {.repeats = 1});
  REQUIRE(comparison.results.size() == 3);  // The integers have no gradient.
  CHECK(output_error(comparison) == 0.5);
  CHECK(comparison.results[1].closeness.largest_error == 0);
  CHECK(comparison.results[2].input == 2);
  CHECK(comparison.results[2].closeness.largest_error >= 0.5);
  CHECK(printed(comparison).find("difference in gradient 2") != std::string::npos);

  const Comparison forward = compare(first, second, inputs, {.backward = false, .repeats = 1});
  CHECK(forward.results.size() == 1);
  CHECK(forward.first.backward_ms == 0);

  const Function root = [](In x) { return sqrt(x[0]); };
  const Tensors odd = {tensor({-1, INFINITY}, 2)};
  CHECK(output_error(compare(root, root, odd, {.repeats = 1})) == 0);
  CHECK(std::isinf(output_error(compare(root, [](In x) { return x[0]; }, odd, {.repeats = 1}))));
  const Function position = [](In x) { return argmax(x[0], 0); };
  CHECK(output_error(compare(position, position, inputs, {.repeats = 1})) == 0);
}

TEST_CASE("compare runs each side on its own backend") {
  const Function f = [](In x) { return tanh(x[0] * 2 + 1) * x[0]; };
  std::mt19937 random(2);
  const Comparison comparison =
      compare(f, f, {uniform(random, 10000)},
              {.repeats = 2, .first_backend = Backend::reference, .second_backend = Backend::cpu});
  CHECK(output_error(comparison) < 1e-6);
  CHECK(comparison.first.kernels > 4);
  CHECK(comparison.second.kernels == 1);
  CHECK(comparison.second.peak_bytes >= 80000);
  CHECK(comparison.second.peak_bytes < comparison.first.peak_bytes);

  check_error([&] { compare(f, [](In x) { return sum(x[0]); }, {ones(2)}); }, {"compare", "[2]", "[]"});
  check_error([&] { compare(f, f, {ones(2)}, {.repeats = 0}); }, {"compare", "repeat"});
  check_error([&] { compare(f, {}, {ones(2)}); }, {"compare", "function"});
  check_error([&] { compare(f, f, {Tensor()}); }, {"compare"});
}

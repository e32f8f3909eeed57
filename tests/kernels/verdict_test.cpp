#include <cmath>
#include <sstream>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

using In = const Tensors&;

bool prints(const auto& report, const std::string& words) {
  std::ostringstream text;
  text << report;
  UNSCOPED_INFO(text.str());
  return text.str().find(words) != std::string::npos;
}

Tensor noise(const Shape& shape, DType dtype = DType::f32, double low = -1) {
  static std::mt19937 random(7);
  return uniform(random, shape, dtype, low);
}

/// The identity, with a gradient that is off by `factor` at one element.
Tensor with_wrong_slope(const Tensor& x, std::int64_t element, double factor) {
  const Tensor scale = reshape(where(equal(arange(x.numel()), element), factor, 1), x.shape());
  return CustomOp({"faulty", [](In in) { return in[0]; }, [=](In, const Tensor& g) { return Tensors{g * scale}; }})(
      {x});
}

CustomOp f32_cube(float factor, std::vector<DType> dtypes) {
  return CustomOp({.name = "cube",
                   .composed = [](In in) { return in[0] * in[0] * in[0]; },
                   .forward_kernel =
                       [=](const ForwardArguments& arguments) {
                         float* result = arguments.output<float>().data();
                         for (const float x : arguments.input<float>(0)) *result++ = factor * x * x * x;
                       },
                   .dtypes = std::move(dtypes)});
}

TEST_CASE("allclose follows NumPy") {
  const Tensor x = tensor({1, 1000, 0}, 3, DType::f64), odd = tensor({NAN, HUGE_VAL}, 2);
  CHECK(allclose(x * (1 + 9e-6), x));
  CHECK(!allclose(x * (1 + 2e-5), x));
  CHECK(allclose(x + 9e-9, x));
  CHECK(!allclose(x + 2e-8, x));
  CHECK(allclose(x + 0.5, x, 0, 0.5));
  CHECK(allclose(ones({2, 3}), ones(3, DType::i32)));
  CHECK(!allclose(odd, odd));
  CHECK(allclose(odd, odd, 0, 0, true));
  CHECK(!allclose(odd, -odd, 1, 1, true));
  CHECK(allclose(zeros(0), zeros(0)));
  check_error([] { return allclose(ones(2), ones(3)); }, {"allclose", "[2]", "[3]"});
  check_error([] { return allclose(ones(2), ones(2), -1); }, {"allclose", "tolerance"});
}

TEST_CASE("closeness follows the dtype and the scale, and names the worst element") {
  for (const double scale : {1e-20, 1.0, 1e20}) {
    const Tensor x = tensor({1, 2, 3, 4, 0, 1e6}, {2, 3}, DType::f64) * scale;
    const Tensor off = x + tensor({0, 0, 0, 1, 0, 100}, {2, 3}, DType::f64) * (1e-5 * scale);
    CHECK_THAT(cast(off, DType::f32), is_close_to(x));
    const Closeness report = closeness(off, x);
    CHECK((!report && report.mismatches == 1 && report.element == 3 && report.coordinates == Shape{1, 0}));
    CHECK(report.largest_error == Approx(1e-3 * scale).epsilon(1e-3));
    CHECK(report.expected == 4 * scale);
  }
  CHECK(prints(closeness(tensor({1, 2.5}, 2), tensor({1, 2}, 2)),
               "1 of 2 elements differ; worst at [1]: 2.5, expected 2"));
  CHECK(prints(closeness(ones(2), ones({1, 2})), "expected shape [1, 2], got [2]"));
  CHECK(!closeness(tensor({NAN}, 1), ones(1), {1e9, 1e9}));
  CHECK(!closeness(tensor({2, -1e9, -1e9}, 3), tensor({1, -1e9, -1e9}, 3)));
  const Tensor large = full(1, 0x1p60, DType::i64);
  CHECK(!closeness(large + 1, large));
}

TEST_CASE("a matcher's description holds the report of its last match") {
  const auto close = is_close_to(tensor({1, 2}, 2));
  CHECK(!close.match(tensor({1, 3}, 2)));
  CHECK(prints(close.toString(), "worst at [1]: 3, expected 2"));
  CHECK(close.match(tensor({1, 2}, 2)));
  CHECK(!prints(close.toString(), "worst"));
  const auto right = passes_gradcheck({noise({2, 3})});
  CHECK(!right.match([](In in) { return with_wrong_slope(in[0], 5, 2); }));
  CHECK((prints(right.toString(), "input 0, element 5") && prints(right.toString(), "at [1, 2]")));
}

TEST_CASE("compare gives a verdict, and says which side is wrong") {
  const Tensors inputs = {noise({4, 5}, DType::f32, 0.5)};
  const CustomOp right = f32_cube(1, {}), wrong = f32_cube(1.001F, {});
  const auto form = [](const CustomOp& op, Impl impl) -> Function { return [=](In in) { return op(in, impl); }; };
  const Comparison sound = compare(form(right, Impl::fused), form(right, Impl::composed), inputs, {.repeats = 1});
  CHECK((sound && prints(sound, "they agree")));
  for (const bool is_first : {true, false}) {
    const Function fused = form(wrong, Impl::fused), composed = form(wrong, Impl::composed);
    const Comparison found = compare(is_first ? fused : composed, is_first ? composed : fused, inputs, {.repeats = 1});
    CHECK((!found && prints(found, "DISAGREE: output differs in 20 of 20")));
    const Comparison::Result& output = found.results[0];
    CHECK((is_first ? *output.first_error : *output.second_error) > 1e-4);
    CHECK((is_first ? *output.second_error : *output.first_error) < 1e-6);
    CHECK(found.results[1].closeness.ok);
    CHECK(compare(fused, composed, inputs, {.repeats = 1, .tolerance = {0.01}}));
  }
  const Comparison slope =
      compare([](In in) { return in[1] * 1; }, [](In in) { return with_wrong_slope(in[1], 13, 1.01); },
              {arange(2), inputs[0]}, {.repeats = 1});
  REQUIRE(slope.results.size() == 2);
  CHECK((!slope && slope.results[1].input == 1 && slope.results[1].closeness.coordinates == Shape{2, 3}));
  CHECK(*slope.results[1].exact == slope.results[1].closeness.expected);
}

TEST_CASE("compare's tolerance follows the dtype, and allows for rounding alone") {
  const Function plain = [](In in) { return in[0] * 3; }, nearly = [](In in) { return in[0] * 3.000003; };
  CHECK_THAT(nearly, agrees_with(plain, {noise(100)}));
  CHECK(!compare(plain, nearly, {noise(100, DType::f64)}, {.repeats = 1}));
  // The shift's gradient is 0 but for rounding.
  for (const DType dtype : {DType::f32, DType::f64}) {
    CHECK_THAT(
        [](In in) { return exp(log_softmax(in[0] + in[1])); },
        agrees_with([](In in) { return softmax(in[0] + in[1]); }, {noise({30, 200}, dtype), noise({30, 1}, dtype)}));
  }
  // Terms of order 1 cancel in a sharp softmax's gradient, most of which is far smaller.
  for (const DType dtype : {DType::f32, DType::f64}) {
    CHECK_THAT([](In in) { return exp(log_softmax(in[0])); },
               agrees_with([](In in) { return softmax(in[0]); }, {30 * noise({256, 100}, dtype)}));
  }
  // At a kink the run in f64 differs from both, which is no rounding.
  const Function stairs = [](In in) { return floor(10 * in[0]) * 1e-5; };
  CHECK(
      !compare(stairs, [&](In in) { return stairs(in) + 2e-5; }, {tensor({0.7, 0.9, 0.35, 0.45}, 4)}, {.repeats = 1}));
  const Function drawn = [](In in) { return dropout(in[0], 0.5); };
  CHECK(!compare(drawn, drawn, {noise(100)}, {.repeats = 1}));
}

TEST_CASE("compare takes its run in f64 from the side that can give one") {
  const Function raw = [](In in) { return from_data(in[0].data<float>(), in[0].shape()); },
                 same = [](In in) { return in[0]; };
  CHECK(compare(raw, same, {noise(3)}, {.backward = false, .repeats = 1}).results[0].first_error == 0.0);
  const Comparison without = compare(raw, raw, {noise(3)}, {.backward = false, .repeats = 1});
  CHECK((without && !without.results[0].first_error));
}

TEST_CASE("gradcheck takes a kernel that lacks f64, and still judges it") {
  const Tensors inputs = {noise({2, 3}, GENERATE(DType::f32, DType::f64))};
  for (const std::vector<DType>& dtypes : {std::vector<DType>{}, {DType::f32}}) {
    for (const Impl impl : {Impl::automatic, Impl::fused}) {
      CHECK_THAT([&](In in) { return f32_cube(1, dtypes)(in, impl); }, passes_gradcheck(inputs, {.order = 2}));
      const GradcheckReport report = gradcheck([&](In in) { return f32_cube(1.01F, dtypes)(in, impl); }, inputs);
      CHECK((!report && prints(report, "disagrees with its composition in f32")));
    }
  }
  check_error([&] { gradcheck([](In in) { return in[0] * in[0].data<float>()[0]; }, inputs); },
              {"gradcheck", "f64 inputs", "expected a tensor of f32, got one of f64"});
}

TEST_CASE("gradcheck along directions passes large inputs, and finds one wrong element in them") {
  const Tensors inputs = {noise({1, 2, 200, 250}), noise({1, 200, 250, 2}), arange(3)};
  const auto warp = [](In in) { return sqrt(relu(grid_sample(in[0], in[1])) + 0.1); };
  const GradcheckReport sound = gradcheck(warp, inputs, {.directions = 2});
  CHECK((prints(sound, "along a direction") && sound.ok));

  const Tensor x = noise({100, 1000}, DType::f32, 0.5);
  const GradcheckReport one =
      gradcheck([](In in) { return log(with_wrong_slope(in[1], 54321, 2)); }, {arange(2), x}, {.directions = 2});
  CHECK((!one && one.input == 1 && one.coordinates == Shape{54, 321}));
  CHECK(one.analytic == Approx(2 * one.numeric));
  CHECK(!gradcheck([](In in) { return in[0] * detach(in[0] * 0.01 + 1); }, {x}, {.directions = 1}));
  CHECK_THAT([](In in) { return sum(tanh(in[0])); }, passes_gradcheck({x}, {.order = 2, .directions = 2}));
  check_error([&] { gradcheck(warp, inputs, {.directions = -1}); }, {"gradcheck", "directions"});
}

TEST_CASE("gradcheck takes a whole model, and leaves it as it was") {
  manual_seed(2);
  const nn::Linear head(12, 3);
  const nn::Sequential net(
      nn::Conv(2, 3, {3, 3}), nn::BatchNorm(3), nn::Dropout(0.3), [](const Tensor& x) { return flatten(tanh(x), 1); },
      head);
  const Tensor x = noise({4, 2, 4, 4}), labels = tensor({0, 2, 1, 2}, 4, DType::i64);
  const NamedTensors before = net.state();
  const auto loss = [&] { return cross_entropy(net(x), labels); };
  for (const int directions : {0, 2}) {
    const GradcheckReport report = gradcheck(loss, net.parameters(), {.directions = directions});
    INFO(report);
    CHECK((report.ok && report.checked == (directions == 0 ? 102 : 12)));
  }
  for (const auto& [name, value] : net.state()) check_close(value, before.at(name));

  const GradcheckReport wrong =
      gradcheck([&] { return loss() + sum(square(with_wrong_slope(head.weight, 14, 2))); }, net.named_parameters());
  CHECK((!wrong && prints(wrong, "at 4.weight, element 14") && wrong.coordinates == Shape{1, 2}));
  const Tensor built = loss();
  check_error([&] { gradcheck([&] { return built; }, net.parameters()); }, {"gradcheck", "build it anew"});
  check_error([&] { gradcheck(loss, Parameters{}); }, {"gradcheck", "parameter"});
  CHECK(head.weight.dtype() == DType::f32);
}

}  // namespace
}  // namespace weft::test

#include <atomic>
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

struct Calls {
  int composed = 0, forward = 0, backward = 0;
  std::vector<bool> wanted = {};
};

// (x, y) -> (x / r, r, whether x > y), with r the length of (x, y). It saves 1 / r.
template <class T>
void polar_forward(const ForwardArguments& arguments) {
  const auto x = arguments.input<T>(0), y = arguments.input<T>(1);
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    const T length = std::hypot(x[i], y[i]);
    arguments.output<T>(0)[i] = x[i] / length;
    arguments.output<T>(1)[i] = length;
    arguments.output<bool>(2)[i] = x[i] > y[i];
    arguments.saved<T>()[i] = 1 / length;
  }
}

template <class T>
void polar_backward(const BackwardArguments& arguments) {
  const auto y = arguments.input<T>(1), cosine = arguments.output<T>(0), inverse = arguments.saved<T>();
  const auto of_cosine = arguments.cotangent<T>(0), of_length = arguments.cotangent<T>(1);
  for (std::int64_t i = 0; i < y.numel(); ++i) {
    const T sine = y[i] * inverse[i], turn = of_cosine[i] * sine * inverse[i];
    if (arguments.wants(0)) arguments.gradient<T>(0)[i] = turn * sine + of_length[i] * cosine[i];
    if (arguments.wants(1)) arguments.gradient<T>(1)[i] = of_length[i] * sine - turn * cosine[i];
  }
}

OpDefinition polar(Calls& calls, bool captures_nothing) {
  const auto length = [](const Tensors& in) { return sqrt(square(in[0]) + square(in[1])); };
  return {.name = "polar",
          .composed_results =
              [&calls, length](const Tensors& in) {
                ++calls.composed;
                return Tensors{in[0] / length(in), length(in), in[0] > in[1]};
              },
          .saved = [length](const Tensors& in) { return Tensors{1 / length(in)}; },
          .forward_kernel =
              [&calls](const ForwardArguments& arguments) {
                ++calls.forward;
                (arguments.dtype() == DType::f64 ? polar_forward<double> : polar_forward<float>)(arguments);
              },
          .backward_kernel =
              [&calls](const BackwardArguments& arguments) {
                ++calls.backward;
                calls.wanted = {arguments.wants(0), arguments.wants(1)};
                (arguments.dtype() == DType::f64 ? polar_backward<double> : polar_backward<float>)(arguments);
              },
          .dtypes = {DType::f32, DType::f64},
          .saves_outputs = true,
          .captures_nothing = captures_nothing};
}

Function mixture(const CustomOp& op, Impl impl) {
  return [op, impl](const Tensors& in) {
    const Tensors results = op.results(in, impl);
    return where(results[2], 2, 1) * sin(results[0]) * results[1] + results[0];
  };
}

Tensors points(const Shape& shape = 5, DType dtype = DType::f32) {
  std::mt19937 random(3);
  return {uniform(random, shape, dtype, 0.5, 2), uniform(random, shape, dtype, 0.5, 2)};
}

TEST_CASE("several results, their saved values and all gradients take one launch each way") {
  Calls calls;
  const CustomOp op(polar(calls, GENERATE(false, true)));
  const Tensor x = track(tensor({3, 5}, 2)), y = track(tensor({4, 12}, 2));
  const Tensors results = op.results({x, y});
  const Tensors gradients = grad(sum(results[0] * results[1]) + sum(results[1]), {x, y});
  CHECK(cost_of({results[0], results[1], results[2], gradients[0], gradients[1]}).native_kernels == 2);
  CHECK((calls.forward == 1 && calls.backward == 1));
  CHECK(calls.wanted == std::vector{true, true});
  check_values(results[1], {5, 13}, 1e-6);
  check_values(results[2], {0, 0});
  check_values(gradients[0], {1.6, 1 + 5.0 / 13}, 1e-6);
  check_values(gradients[1], {0.8, 12.0 / 13}, 1e-6);
  check_error([&] { return op({x, y}); }, {"polar", "3", "results"});
}

TEST_CASE("a backward kernel is asked only for the gradients that are evaluated") {
  Calls calls;
  const CustomOp op(polar(calls, GENERATE(false, true)));
  const Tensor x = track(tensor({3}, 1)), y = track(tensor({4}, 1));
  check_values(grad(op.results({x, y})[1], {x, y})[1], {0.8}, 1e-6);
  CHECK(calls.wanted == std::vector{false, true});
  check_values(grad(op.results({x, detach(y)})[1], {x})[0], {0.6}, 1e-6);
  CHECK(calls.wanted == std::vector{true, false});
}

TEST_CASE("an op with kernels has every derivative, under every transform and backend") {
  Calls calls;
  const CustomOp op(polar(calls, GENERATE(false, true)));
  const Function fused = mixture(op, Impl::fused), composed = mixture(op, Impl::composed);
  CHECK_THAT(fused, passes_gradcheck(points(), {.order = 3}));
  CHECK(calls.backward > 0);
  CHECK_THAT([&](const Tensors& in) { return fused({in[0], in[0]}) * fused({in[0], 2 * in[0]}); },
             passes_gradcheck({points()[0]}, {.order = 2}));
  CHECK_THAT(checkpoint(fused), agrees_with(composed, points()));
  CHECK_THAT(vmap(vmap(fused)), agrees_with(composed, points({2, 3, 4})));
  CHECK_THAT(vmap(fused, {0, std::nullopt}), agrees_with(composed, {points({3, 5})[0], points()[1]}));
  CHECK_THAT(jacobian(fused, points())[1], is_close_to(jacobian(composed, points())[1]));
  CHECK_THAT(hessian(fused, points())[0][1], is_close_to(hessian(composed, points())[0][1]));
  CHECK_THAT(jvp(fused, points(), points()), is_close_to(jvp(composed, points(), points())));
  calls = {};
  CHECK_THAT(mixture(op, Impl::automatic),
             agrees_with(composed, points(), {.repeats = 1, .second_backend = Backend::reference}));
  CHECK((calls.forward == 0 && calls.backward == 0));
}

TEST_CASE("results under vmap share their launches too") {
  Calls calls;
  const CustomOp op(polar(calls, GENERATE(false, true)));
  const Tensors inputs = {track(points({3, 5})[0]), points({3, 5})[1]};
  const Tensor result = vmap(mixture(op, Impl::fused))(inputs);
  eval({result, grad(sum(result), {inputs[0]})[0]});
  CHECK((calls.forward == 3 && calls.backward == 3));
}

TEST_CASE("a backward kernel can stand alone, on composed saved values") {
  Calls calls;
  OpDefinition definition = polar(calls, GENERATE(false, true));
  definition.forward_kernel = {};
  const CustomOp op(definition);
  CHECK_THAT(mixture(op, Impl::automatic), agrees_with(mixture(op, Impl::composed), points()));
  CHECK(calls.backward > 0);
}

TEST_CASE("an op that captures nothing is not traced again") {
  Calls calls;
  const CustomOp op(polar(calls, true));
  const auto step = [&](const Tensors& in) {
    const Tensor x = track(in[0]);
    eval(grad(sum(mixture(op, Impl::automatic)({x, in[1]})), {x}));
  };
  step(points());
  const Calls before = calls;
  const std::int64_t plans = stats().plans_built;
  for (int i = 0; i < 5; ++i) step(points());
  CHECK(calls.composed == before.composed);
  CHECK(calls.backward == before.backward + 5);
  CHECK(stats().plans_built - plans <= 1);
  step(points(7));
  CHECK(calls.composed > before.composed);
}

TEST_CASE("ops that capture nothing share no plan, and are held to their promise") {
  const Tensor x = evaluated(tensor({1, 2}, 2));
  const auto promising = [](const Function& f) {
    return CustomOp({.name = "same", .composed = f, .captures_nothing = true});
  };
  for (const double scale : {2.0, 3.0})
    check_values(promising([=](const Tensors& in) { return in[0] * scale; })({x}), {scale, 2 * scale});
  check_error([&] { return promising([&](const Tensors& in) { return in[0] * x; })({x}); }, {"same", "capture"});
  check_error([&] { return promising([](const Tensors& in) { return dropout(in[0], 0.5); })({x}); },
              {"same", "random"});
  check_error([&] { return promising([](const Tensors& in) { return in[0] * sum(in[0]).item(); })({x}); },
              {"captures_nothing", "evaluation"});

  Calls calls;
  const CustomOp inner(polar(calls, GENERATE(false, true)));
  const CustomOp outer = promising(mixture(inner, Impl::automatic));
  CHECK_THAT([&](const Tensors& in) { return outer(in); }, agrees_with(mixture(inner, Impl::composed), points()));
}

TEST_CASE("derivatives go by what the composition captured when the op was called") {
  double scale = 2;
  const CustomOp op({.name = "scaled_square",
                     .composed = [&](const Tensors& in) { return in[0] * in[0] * scale; },
                     .saved = [&](const Tensors&) { return Tensors{full({}, scale)}; },
                     .backward_kernel =
                         [](const BackwardArguments& arguments) {
                           arguments.gradient<float>(0)[0] = 2 * arguments.cotangent<float>()[0] *
                                                             arguments.input<float>(0)[0] * arguments.saved<float>()[0];
                         }});
  const BackendScope use(GENERATE(Backend::cpu, Backend::reference));
  const Tensor x = track(tensor({3}, 1)), y = op({x});
  scale = 5;
  const Tensor slope = grad(y, {x})[0];
  check_values(slope, {12});
  check_values(grad(slope, {x})[0], {4});
}

TEST_CASE("two ops of one name on the same inputs keep their own kernels") {
  const auto filling = [](float value) {
    return CustomOp(
        {.name = "fill",
         .composed = [](const Tensors& in) { return in[0]; },
         .forward_kernel = [=](const ForwardArguments& arguments) { arguments.output<float>().fill(value); }});
  };
  const Tensor x = evaluated(zeros(1));
  check_values(concat({filling(1)({x}), filling(2)({x})}), {1, 2});
}

TEST_CASE("kernels run only in the dtypes that they state") {
  Calls calls;
  OpDefinition definition = polar(calls, GENERATE(false, true));
  definition.dtypes = {DType::f32};
  const CustomOp op(definition);
  for (const Tensors& inputs : {points(5, DType::f64), Tensors{points()[0], points(5, DType::f64)[1]}}) {
    CHECK_THAT(mixture(op, Impl::automatic), agrees_with(mixture(op, Impl::composed), inputs));
    check_error([&] { return op.results(inputs, Impl::fused); }, {"polar", "f32", "f64[5]"});
  }
  CHECK((calls.forward == 0 && calls.backward == 0));
}

TEST_CASE("a kernel that asks for what it lacks, and a definition that does not fit together, are refused") {
  const Function same = [](const Tensors& in) { return in[0] * 1; };
  const auto forward = [&](const std::function<void(const ForwardArguments&)>& kernel) {
    eval({CustomOp({.name = "mine", .composed = same, .forward_kernel = kernel})({ones(2)})});
  };
  check_error([&] { forward([](const auto& arguments) { arguments.template input<double>(0); }); },
              {"mine", "input 0 of f64", "got f32"});
  check_error([&] { forward([](const auto& arguments) { arguments.template output<float>(1); }); },
              {"mine", "output 1"});
  const auto backward = [&](const std::function<void(const BackwardArguments&)>& kernel) {
    const Tensor x = track(ones(2));
    eval(grad(sum(CustomOp({.name = "mine", .composed = same, .backward_kernel = kernel})({x, ones(2)})), {x}));
  };
  check_error([&] { backward([](const auto& arguments) { arguments.template gradient<float>(1); }); },
              {"mine", "gradient 1", "wants"});
  check_error([&] { backward([](const auto& arguments) { arguments.template output<float>(); }); },
              {"mine", "saves_outputs"});

  Calls calls;
  const auto refused = [&](const auto& change, const char* words) {
    OpDefinition definition = polar(calls, false);
    change(definition);
    check_error([&] { return CustomOp(definition); }, {"polar", words});
  };
  refused([&](OpDefinition& op) { op.composed = same; }, "both");
  refused([](OpDefinition& op) { op.composed_results = {}; }, "composed");
  refused([](OpDefinition& op) { op.backward_kernel = {}; }, "saved");
}

TEST_CASE("a view finds elements by their indices") {
  std::vector<int> values(24);
  const TensorView<int> view(values.data(), {2, 3, 4});
  view.fill(1);
  view(1, 2, 3) = 5;
  view(std::size_t{1}, 0, 2) = 7;
  CHECK((values[23] == 5 && values[14] == 7 && view[0] == 1));
  CHECK((view.numel() == 24 && view.size(-1) == 4 && view.end() - view.begin() == 24));
  CHECK(TensorView<int>(values.data(), {})() == 1);
}

TEST_CASE("parallel_for visits each index once, in ranges that do not depend on the threads") {
  for (const std::int64_t count : {0, 1, 10, 1001}) {
    std::vector<std::atomic<int>> visits(count);
    std::atomic<int> odd_ranges = 0;
    parallel_for(count, [&](std::int64_t i) { ++visits[i]; });
    parallel_for(count, 10, [&](std::int64_t begin, std::int64_t end) {
      odd_ranges += begin % 10 != 0 || end != std::min(begin + 10, count) ? 1 : 0;
      parallel_for(end - begin, [&](std::int64_t i) { ++visits[begin + i]; });
    });
    CHECK(std::count(visits.begin(), visits.end(), 2) == count);
    CHECK(odd_ranges == 0);
  }
  CHECK(num_threads() >= 1);
  CHECK_THROWS_AS(parallel_for(100, [](std::int64_t) { throw std::range_error("mine"); }), std::range_error);
  check_error([] { parallel_for(-1, [](std::int64_t) {}); }, {"parallel_for", "-1"});
  check_error([] { parallel_for(5, 0, [](std::int64_t, std::int64_t) {}); }, {"parallel_for", "grain"});
}

}  // namespace
}  // namespace weft::test

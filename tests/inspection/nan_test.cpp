#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

void check_blames(const Tensor& result, const std::string& op, std::initializer_list<std::string> words) {
  const FindNanScope search;
  check_error([&] { eval({result}); }, words);
  CHECK_THROWS_WITH(eval({result}), Catch::Matchers::StartsWith(op + ": "));
}

Tensor values(std::initializer_list<double> list) { return tensor(list, list.size()); }

TEST_CASE("the search names the op, the element and the operands, inside a program") {
  const BackendScope use(GENERATE(Backend::cpu, Backend::reference));
  const Tensor x = tensor({1, 4, 9, 16, -2.5, 0}, {2, 3});
  const Tensor result = sum(tanh(sqrt(x) * 2 + 1));
  check_blames(result, "sqrt", {"forward pass", "[1, 1] of f32[2, 3]", "sqrt(-2.5)"});
  CHECK(!result.is_evaluated());
  CHECK(std::isnan(result.item()));
  check_blames(exp(x / x), "divide", {"[1, 2]", "0 / 0"});
  check_blames(rsqrt(x), "rsqrt", {"sqrt(-2.5)"});
  check_blames(acos(x / 4), "acos", {"[0, 2]", "inputs there: 2.25"});
  check_blames(x * NAN, "multiply", {"1 * NaN"});
  check_blames(pad(x, {0, 1}, {0, 0}, Padding::zeros, NAN), "pad", {"[0, 0]", "number that it was given"});
}

TEST_CASE("the search blames the first op, and says where an infinity came from") {
  const Tensor x = values({1, 1000, -1});
  const Tensor early = log(x), late = sqrt(x);
  check_blames(late + early, "log", {"log(-1)"});
  check_blames(exp(x) / (1 + exp(x)), "divide", {"inf / inf", "an infinity came from exp", "exp(1000)"});
  check_blames(sum(values({HUGE_VAL, -HUGE_VAL})), "sum", {"inf + -inf", "came in as data"});
  check_blames(matmul(tensor({1, 1, 1, HUGE_VAL}, {2, 2}), tensor({1, 1, 1, 0}, {2, 2})), "matmul",
               {"[1, 1]", "inf * 0"});
  const Tensor hidden = tensor({0, 1, 1, 1}, {2, 2}, DType::boolean);
  check_blames(softmax(mask_fill(ones({2, 2}), hidden, -HUGE_VAL)), "softmax",
               {"[1, 0]", "-inf - -inf", "came from mask_fill"});
}

TEST_CASE("the search does not blame a NaN that is discarded") {
  const Tensor x = values({-1, 4, 0}), roots = sqrt(x), index = tensor({2, 1}, 2, DType::i64);
  const Tensors harmless = {where(x >= 0, roots, 0), mask_fill(roots, x < 0, 0), slice(roots, 0, 1),
                            gather(roots, 0, index), masked_mean(roots, x >= 0), cast(roots > 1, DType::f32)};
  for (const Tensor& result : harmless) {
    check_blames(sum(result) + sum(x / x), "divide", {"0 / 0"});
    const FindNanScope search;
    CHECK(std::isfinite(sum(result).item()));
  }
  check_blames(masked_mean(log(x) * 0, x >= 0), "multiply", {"[2]", "-inf * 0"});
  // The same op makes one that is discarded, and one that is not.
  check_blames(where(x >= 0, sqrt(x - 1), 0), "sqrt", {"[2]", "sqrt(-1)"});
  const Tensor image = reshape(concat({roots, log(x - 1)}), {1, 1, 6});
  check_blames(grid_sample(image, tensor({1, 5}, {1, 2, 1}), {.mode = Mode::nearest, .coords = Coords::pixel}), "log",
               {"[2]"});
}

TEST_CASE("the search sees the backward pass, labels and layers") {
  const Tensor x = track(zeros(2));
  const Tensor length = [&] {
    const LabelScope label("distance");
    return sqrt(sum(square(x)));
  }();
  check_blames(grad(length, {x})[0], "square",
               {"backward pass of 'distance'", "inf * 0", "came from sqrt in the backward pass", "1 / 0"});

  const nn::Sequential net(nn::Linear(2, 2), nn::LayerNorm(2, {.epsilon = 0}), nn::Linear(2, 1));
  for (Parameter& parameter : net.parameters()) parameter.assign(ones(parameter.shape()));
  Adam adam(net.parameters());
  const FindNanScope search;
  check_error([&] { adam.step(sum(net(ones({3, 2})))); }, {"LayerNorm: made a NaN in the forward pass of '1',"});
  CHECK(adam.steps() == 0);
  for (const Parameter& parameter : net.parameters()) check_close(parameter.value(), ones(parameter.shape()));
}

TEST_CASE("the search follows a NaN through native kernels and transforms") {
  const Tensor image = track(ones({1, 2, 6, 6})), weight = track(ones({2, 2, 3, 3}));
  const Tensor theta = sqrt(tensor({1, 0, 0, 0, 1, -3}, {1, 2, 3})),
               patch = log(reshape(arange(72) - 0.5, image.shape()));
  check_blames(sum(affine_sample(image, theta, {4, 4})), "sqrt", {"[0, 1, 2]", "sqrt(-3)"});
  const Tensor loss = sum(square(max_pool(conv(patch * image, weight), {2, 2})));
  for (const Tensor& gradient : grad(loss, {image, weight})) check_blames(gradient, "log", {"log(-0.5)"});
  const Function root = [](const Tensors& in) { return sum(sqrt(in[0])); };
  check_blames(vmap(root)({tensor({1, 1, 1, -7}, {2, 2})}), "sqrt", {"[1, 1]", "sqrt(-7)"});
  const Tensor x = track(values({1, -7}));
  check_blames(grad(checkpoint(root)({x}), {x})[0], "sqrt", {"forward pass", "sqrt(-7)"});
}

TEST_CASE("the search tells a user's kernel from its composition") {
  const CustomOp op(
      {.name = "root",
       .composed = [](const Tensors& in) { return sqrt(in[0]); },
       .forward_kernel =
           [](const ForwardArguments& arguments) {
             const auto x = arguments.input<float>(0);
             for (std::int64_t i = 0; i < x.numel(); ++i) arguments.output<float>()[i] = x[i] / std::sqrt(x[i]);
           },
       .backward_kernel = [](const BackwardArguments& arguments) { arguments.gradient<float>(0).fill(NAN); },
       .captures_nothing = GENERATE(false, true)});
  check_blames(op({values({4, 0})}) + 1, "root", {"[1]", "its kernel (its inputs there: 0)", "composition gives 0"});
  check_blames(op({values({4, -1})}) + 1, "root", {"[1]", "sqrt(-1)"});
  check_blames(op({log(values({4, -1}))}), "log", {"log(-1)"});
  const Tensor x = track(values({4}));
  check_blames(grad(op({x}), {x})[0], "root", {"backward pass", "its kernel", "composition gives 0.25"});
}

TEST_CASE("the search says when a NaN was there before") {
  check_blames(sum(exp(values({1, NAN}))), "exp", {"given a NaN as data", "[1] of f32[2]"});
  check_blames(evaluated(sqrt(values({-1}))) + 1, "sqrt", {"earlier evaluation"});
  check_blames(evaluated(sqrt(track(values({-1}))) * 2) + 1, "sqrt", {"sqrt(-1)"});
}

TEST_CASE("the search can be turned off inside a scope, and leaves the checks alone") {
  const FindNanScope search;
  {
    const FindNanScope off(false);
    CHECK(std::isnan(sqrt(values({-1})).item()));
  }
  CHECK_THROWS_AS(sqrt(values({-1})).item(), Error);
  CHECK(std::isinf(log(values({0})).item()));
  const Function root = [](const Tensors& in) { return sqrt(in[0]); };
  CHECK_THAT(root, passes_gradcheck({values({1e-5, 2})}));
  CHECK_THAT(root, agrees_with(root, {values({-1, 2})}));
}

TEST_CASE("a program with a NaN", "[.]") { CHECK(std::isnan(log(values({-1})).item())); }

}  // namespace
}  // namespace weft::test

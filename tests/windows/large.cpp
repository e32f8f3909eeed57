// Inputs that span many bands, tiles and tasks.
#include <string>
#include <thread>
#include <vector>

#include "checks.hpp"

using namespace weft;
using namespace weft::test;

namespace {

struct Case {
  std::string name;
  Function op;
  std::vector<Shape> shapes;
};

std::vector<Case> large_cases() {
  const auto resizing = [](const Shape& size, const ResizeOptions& options = {}) -> Function {
    return [=](const Tensors& x) { return resize(x[0], size, options); };
  };
  const auto patches = [](const Shape& window, const PatchOptions& options) -> Function {
    return [=](const Tensors& x) { return extract_patches(x[0], window, options); };
  };
  const auto convolving = [](const ConvOptions& options) -> Function {
    return [=](const Tensors& x) { return conv(x[0], x[1], options); };
  };
  const auto pooling = [](const Shape& window, const PoolOptions& options = {}) -> Function {
    return [=](const Tensors& x) { return max_pool(x[0], window, options); };
  };
  const auto boxing = [](int window, Padding padding) -> Function {
    return [=](const Tensors& x) { return box_filter(x[0], window, padding); };
  };
  constexpr Layout last = Layout::channels_last;
  return {
      {"enlarge", resizing({333, 411}), {{1, 1, 150, 201}}},
      {"thumbnail", resizing({45, 50}, {.antialias = true}), {{1, 1, 301, 523}}},
      {"skip rows", resizing({20, 700}, {.mode = Mode::cubic}), {{1, 1, 400, 300}}},
      {"enlarge volume", resizing({23, 130, 140}, {.align = Align::corners}), {{1, 1, 11, 60, 71}}},
      {"keep the middle axis", resizing({9, 150, 77}), {{1, 1, 5, 150, 131}}},
      {"resize colour", resizing({150, 260}, {.layout = last}), {{1, 170, 121, 3}}},
      {"resize signal", resizing(130001), {{1, 1, 70001}}},
      {"blur signals", boxing(6, Padding::circular), {{1, 2, 50001}}},
      {"reflect signal", boxing(9, Padding::reflection), {{1, 1, 40000}}},
      {"blur torus", boxing(3, Padding::circular), {{1, 1, 290, 300}}},
      {"average", [](const Tensors& x) { return avg_pool(x[0], 2, {.stride = 5}); }, {{1, 1, 500, 400}}},
      {"neighbours", patches(3, {.padding = 1}), {{1, 1, 140, 150}}},
      {"tokens", patches(16, {.stride = 16}), {{1, 1, 405, 700}}},
      {"colour patches", patches({2, 2, 3}, {.same = true, .layout = last}), {{1, 9, 25, 21, 3}}},
      {"frames", patches(8, {.stride = 4, .padding = 3}), {{1, 1, 70000}}},
      {"conv image", convolving({.padding = 1}), {{1, 2, 100, 90}, {3, 2, 3, 3}}},
      {"conv volume", convolving({.stride = {1, 2, 1}, .same = true}), {{1, 1, 18, 21, 20}, {2, 1, 3, 3, 3}}},
      {"conv batch", convolving({}), {{300, 1, 11, 11}, {3, 1, 3, 3}}},
      {"conv wide", convolving({.padding = 1}), {{30, 35, 2, 2}, {37, 35, 2, 1}}},
      {"blur volume", boxing(3, Padding::border), {{1, 1, 10, 70, 75}}},
      {"pool planes", pooling(3, {.stride = 2, .padding = 1}), {{1, 5, 111, 90}}},
      {"pool image", pooling(2), {{1, 1, 301, 400}}},
      {"pool with gaps", pooling(2, {.stride = 7}), {{1, 3, 30, 40, 40}}},
  };
}

Tensors draw_inputs(std::mt19937& random, const Case& test) {
  Tensors inputs;
  for (const Shape& shape : test.shapes) inputs.push_back(uniform(random, shape));
  return inputs;
}

}  // namespace

TEST_CASE("large inputs agree with the reference backend") {
  std::mt19937 random(6);
  for (const Case& test : large_cases()) {
    INFO(test.name);
    check_against_reference(random, test.op, draw_inputs(random, test));
  }
}

TEST_CASE("any number of threads gives the same bits") {
  std::mt19937 random(7);
  for (const Case& test : large_cases()) {
    INFO(test.name);
    const Tensors inputs = draw_inputs(random, test);
    const Tensor cotangent = uniform(random, test.op(inputs).shape());
    set_num_threads(1);
    const Tensors expected = result_and_gradients(test.op, inputs, cotangent);
    set_num_threads(5);
    const Tensors actual = result_and_gradients(test.op, inputs, cotangent);
    for (std::size_t i = 0; i < actual.size(); ++i) check_close(actual[i], expected[i]);
  }
  set_num_threads(static_cast<int>(std::thread::hardware_concurrency()));
}

TEST_CASE("conv never stores the patch matrix") {
  std::mt19937 random(8);
  const Tensor image = track(uniform(random, {1, 4, 256, 256}));
  const Tensor weight = track(uniform(random, {1, 4, 7, 7}));
  const Tensor result = conv(image, weight, {.same = true});
  const Tensors gradients = vjp(result, {image, weight}, uniform(random, result.shape()));
  const Stats cost = cost_of({result, gradients[0], gradients[1]});
  CHECK(cost.native_kernels == 2);
  CHECK(cost.peak_bytes < image.numel() * 4 * 49 / 4);
}

TEST_CASE("the composed form does not grow with the window") {
  std::mt19937 random(9);
  const Tensor image = uniform(random, {1, 1, 64, 64});
  const auto kernels = [&](int window) {
    return cost_of({extract_patches(image, window, {.padding = 1, .impl = Impl::composed})}).kernels +
           cost_of({resize(image, {64 / window, 64 / window}, {.antialias = true, .impl = Impl::composed})}).kernels;
  };
  CHECK(kernels(21) == kernels(3));
}

// conv's fast kernels, on layers large enough to reach them.
#include <array>
#include <cmath>

#include "backends/cpu/tasks/threads.hpp"
#include "checks.hpp"

namespace weft::test {
namespace {

struct Layer {
  Shape image, weight;
  ConvOptions options;
};

std::int64_t one_of(std::mt19937& random, const std::vector<std::int64_t>& choices) {
  return choices[between(random, 0, std::ssize(choices) - 1)];
}

Layer draw_layer(std::mt19937& random) {
  const auto rank = static_cast<int>(one_of(random, {1, 2, 2, 2, 3}));
  const std::int64_t groups = one_of(random, {1, 1, 2, 13}), batch = between(random, 1, 3);
  const std::int64_t channels = groups > 2 ? between(random, 1, 2) : one_of(random, {1, 3, 8, 17, 35});
  const std::int64_t filters = groups > 2 ? between(random, 1, 2) : one_of(random, {1, 5, 12, 19, 50});
  const Shape window = draw_options(random, rank, 1, one_of(random, {1, 3, 3, rank == 3 ? 3 : 7}));
  const ConvOptions options = {.stride = draw_options(random, rank, 1, one_of(random, {1, 2, 3})),
                               .dilation = draw_options(random, rank, 1, one_of(random, {1, 1, 3})),
                               .same = true,
                               .groups = groups};
  return {image_of(batch, groups * channels, draw_size(random, rank, 40'000 / batch / groups / (channels + filters))),
          image_of(groups * filters, channels, window), options};
}

Layer draw_winograd_layer(std::mt19937& random) {
  const std::int64_t channels = one_of(random, {16, 24, 33, 70}), filters = one_of(random, {16, 23, 48, 81});
  if (between(random, 0, 3) == 0) {
    return {image_of(1, channels, draw_options(random, 3, 3, 12)),
            {filters, channels, between(random, 1, 3), 3, 3},
            {.padding = draw_options(random, 3, 0, 1)}};
  }
  const Shape size = {one_of(random, {3, 4, 7, 14}), one_of(random, {4, 9, 16, 31, 67})};
  return {image_of(between(random, 1, 3), channels, size),
          {filters, channels, 3, 3},
          {.padding = draw_options(random, 2, 0, 3)}};
}

/// The image, the weight and the cotangent: whole numbers from -2 to 2, whose sums are exact in any order.
Tensors draw_whole_operands(std::mt19937& random, const Layer& layer) {
  const auto whole = [&](const Shape& shape) { return evaluated(round(2 * uniform(random, shape))); };
  return {whole(layer.image), whole(layer.weight),
          whole(conv(zeros(layer.image), zeros(layer.weight), layer.options).shape())};
}

Tensors run_layer(const Layer& layer, const Tensors& operands, Impl impl, bool allows_winograd = true) {
  ConvOptions options = layer.options;
  options.impl = impl;
  options.allow_winograd = allows_winograd;
  return result_and_gradients([&](const Tensors& x) { return conv(x[0], x[1], options); }, {operands[0], operands[1]},
                              operands[2]);
}

void check_layer(const Layer& layer, const Tensors& operands, bool allows_winograd) {
  CAPTURE(layer.image, layer.weight, layer.options.stride, layer.options.dilation, layer.options.padding,
          layer.options.groups, allows_winograd);
  const Tensors fused = run_layer(layer, operands, Impl::fused, allows_winograd);
  const Tensors composed = run_layer(layer, operands, Impl::composed);
  for (std::size_t i = 0; i < fused.size(); ++i) {
    CAPTURE(i);
    check_close(fused[i], composed[i], allows_winograd ? 1e-5 : 0);
  }
}

TEST_CASE("without Winograd, conv is exact on whole numbers for any stride, dilation and groups") {
  std::mt19937 random(1);
  for (int draw = 0; draw < 120; ++draw) {
    const Layer layer = draw % 8 == 0 ? draw_winograd_layer(random) : draw_layer(random);
    check_layer(layer, draw_whole_operands(random, layer), false);
  }
}

TEST_CASE("Winograd's error stays below 1e-5 of the largest value") {
  std::mt19937 random(2);
  int inexact = 0;
  for (int draw = 0; draw < 40; ++draw) {
    const Layer layer = draw_winograd_layer(random);
    Tensors operands = draw_whole_operands(random, layer);
    if (draw % 2 == 0) operands[0] = evaluated(relu(operands[0]));
    check_layer(layer, operands, true);
    const Tensor result = conv(operands[0], operands[1], layer.options);
    inexact += relative_error(result, round(result)) > 0 ? 1 : 0;
  }
  CHECK(inexact >= 10);
}

TEST_CASE("a stencil over few channels stays exact") {
  std::mt19937 random(3);
  const Layer layer = {{2, 15, 64, 64}, {32, 15, 3, 3}, {.padding = 1}};
  const Tensors operands = draw_whole_operands(random, layer);
  check_close(run_layer(layer, operands, Impl::fused)[0], run_layer(layer, operands, Impl::composed)[0]);
}

TEST_CASE("a value that is not finite reaches only what depends on it") {
  std::mt19937 random(4);
  for (int draw = 0; draw < 60; ++draw) {
    const Layer layer = draw % 2 == 0 ? draw_winograd_layer(random) : draw_layer(random);
    Tensors operands = draw_whole_operands(random, layer);
    Tensor& spoilt = operands[draw % 3];
    const Tensor is_hit =
        equal(reshape(arange(spoilt.numel()), spoilt.shape()), between(random, 0, spoilt.numel() - 1));
    spoilt = evaluated(where(is_hit, draw % 4 < 2 ? NAN : INFINITY, spoilt));
    CAPTURE(draw);
    check_layer(layer, operands, true);
  }
}

TEST_CASE("depthwise layers are exact at any size, window and dilation") {
  std::mt19937 random(6);
  for (int draw = 0; draw < 60; ++draw) {
    const std::int64_t planes = one_of(random, {1, 3, 45});
    const Shape size = {one_of(random, {1, 2, 7, 14, planes > 3 ? 28 : 150}), one_of(random, {1, 2, 7, 14, 33, 112})};
    const Layer layer = {image_of(2, planes, size),
                         image_of(planes, 1, draw % 2 == 0 ? Shape{3, 3} : draw_options(random, 2, 1, 7)),
                         {.dilation = draw_options(random, 2, 1, 2), .same = true, .groups = planes}};
    check_layer(layer, draw_whole_operands(random, layer), false);
  }
}

TEST_CASE("bias, activation and residual run in conv's kernel, whichever way it takes") {
  std::mt19937 random(7);
  const std::array<Layer, 4> large = {{{{2, 16, 30, 270}, {70, 16, 3, 3}, {.padding = 1}},
                                       {{1, 3, 40, 600}, {50, 3, 3, 3}, {}},
                                       {{2, 5, 120, 112}, {5, 1, 3, 3}, {.padding = 1, .groups = 5}},
                                       {{2, 12, 50, 50}, {120, 6, 1, 1}, {.groups = 2}}}};
  for (std::size_t draw = 0; draw < 60; ++draw) {
    Layer layer = draw % 3 == 0 ? draw_winograd_layer(random) : draw_layer(random);
    if (draw < large.size()) layer = large[draw];
    Tensors operands = draw_whole_operands(random, layer);
    if (draw % 5 == 4) operands[0] = evaluated(where(uniform(random, layer.image) > 0.999, NAN, operands[0]));
    const Tensor bias =
        uniform(random, image_of(1, layer.weight[0], std::vector<std::int64_t>(layer.image.size() - 2, 1)));
    const auto finished = [&](const Tensor& result) { return relu(result + bias) + operands[2]; };
    CAPTURE(draw, layer.image, layer.weight);
    const Tensor together = finished(conv(operands[0], operands[1], layer.options));
    const Stats cost = cost_of({together});
    CHECK(cost.kernels == (together.numel() >= 1024 ? 1 : 2));
    CHECK(cost.native_kernels == 1);
    check_close(together, finished(evaluated(conv(operands[0], operands[1], layer.options))));
  }
}

TEST_CASE("conv has the same bits on any number of threads", "[threads]") {
  std::mt19937 random(5);
  const std::array<Layer, 4> layers = {{{{2, 32, 40, 40}, {48, 32, 3, 3}, {.padding = 1}},
                                        {{2, 24, 40, 40}, {24, 1, 3, 3}, {.padding = 1, .groups = 24}},
                                        {{2, 5, 64, 64}, {20, 5, 5, 5}, {.stride = 2}},
                                        {{1, 300, 30, 30}, {70, 300, 1, 1}, {}}}};
  for (const Layer& layer : layers) {
    Tensors operands = draw_whole_operands(random, layer);
    for (Tensor& x : operands) x = uniform(random, x.shape());
    const auto cut_for = [&](int threads) {
      cpu::TaskProbe probe = {threads};
      cpu::task_probe = &probe;
      Tensors outputs = run_layer(layer, operands, Impl::fused);
      cpu::task_probe = nullptr;
      return outputs;
    };
    const Tensors alone = cut_for(1), together = cut_for(64);
    for (std::size_t i = 0; i < alone.size(); ++i) check_close(together[i], alone[i]);
  }
}

}  // namespace
}  // namespace weft::test

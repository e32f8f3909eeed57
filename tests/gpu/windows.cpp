// Convolutions and max_pool against the cpu backend, on whole numbers, whose sums are exact in any order.
#include <limits>

#include "gpu/devices.hpp"

namespace weft::test {
namespace {

void check_conv(const Shape& image, const Shape& weight, ConvOptions options, DType dtype = DType::f32) {
  CAPTURE(image, weight, options.stride, options.dilation, options.padding, options.groups);
  options.impl = Impl::fused;
  options.allow_winograd = false;
  check_on_whole_numbers([&](const Tensors& x) { return conv(x[0], x[1], options); }, {image, weight}, dtype);
}

TEST_CASE("conv and its gradients, for any stride, dilation, padding and groups") {
  on_each_device([](Backend) {
    std::mt19937 random(1);
    for (int draw = 0; draw < (runs_in_full() ? 300 : 24); ++draw) {
      const int rank = runs_in_full() ? 1 + draw % 3 : 2;
      const std::int64_t groups = between(random, 1, 3), channels = between(random, 1, 3);
      check_conv(image_of(between(random, 1, 2), groups * channels, draw_options(random, rank, 10, 13)),
                 image_of(groups * between(random, 1, 3), channels, draw_options(random, rank, 1, 4)),
                 {.stride = draw_options(random, rank, 1, 4),
                  .dilation = draw_options(random, rank, 1, 3),
                  .padding = draw_options(random, rank, 0, 4),
                  .groups = groups});
    }
    check_conv({2, 2, 9}, {3, 2, 4}, {.stride = 2, .same = true}, DType::i64);
    check_conv({1, 2, 3}, {2, 2, 1}, {.stride = std::int64_t{1} << 31, .padding = std::int64_t{1} << 31});
  });
}

TEST_CASE("conv in tiles") {
  on_each_device([](Backend) {
    check_conv({2, 17, 13, 22, 21}, {35, 17, 3, 3, 3}, {.stride = {2, 1, 2}, .padding = 1});
    if (!runs_in_full()) return;
    for (const DType dtype : {DType::f32, DType::f64}) {
      check_conv({9, 70, 31, 29}, {130, 70, 3, 3}, {.padding = 1}, dtype);
      check_conv({4, 3, 130, 133}, {64, 3, 7, 7}, {.stride = 2, .padding = 3}, dtype);
      check_conv({4, 3, 96, 96}, {200, 3, 16, 16}, {.stride = 16}, dtype);
      check_conv({8, 40, 3000}, {60, 20, 5}, {.dilation = 3, .groups = 2}, dtype);
      check_conv({8, 48, 40, 40}, {48, 1, 3, 3}, {.padding = 1, .groups = 48}, dtype);
    }
  });
}

TEST_CASE("conv_transpose and its gradients") {
  on_each_device([](Backend) {
    for (const Shape& window : {Shape{2, 2}, {3, 4}, {1, 5}}) {
      const ConvTransposeOptions options = {
          .stride = 2, .padding = {0, 1}, .output_padding = {1, 0}, .groups = 2, .impl = Impl::fused};
      check_on_whole_numbers([&](const Tensors& x) { return conv_transpose(x[0], x[1], options); },
                             {{2, 4, 5, 6}, image_of(4, 3, window)});
    }
  });
}

TEST_CASE("a convolution stores no patches, and finishes its bias and activation in the same launch") {
  on_each_device([](Backend) {
    std::mt19937 random(2);
    const Tensor image = uniform(random, {1, 4, 24, 24, 24}), weight = uniform(random, {4, 4, 3, 3, 3});
    const Tensor bias = uniform(random, {4, 1, 1, 1});
    const Function layer = [](const Tensors& x) { return relu(conv(x[0], x[1], {.padding = 1}) + x[2]); };
    const Stats cost = cost_of({layer({image, weight, bias})});
    CHECK(cost.kernels == 1);
    CHECK(cost.peak_bytes == image.numel() * 4);
    check_on_whole_numbers(layer, {{2, 3, 4, 5, 6}, {4, 3, 3, 3, 3}, {4, 1, 1, 1}});
  });
}

TEST_CASE("max_pool and its gradient, with ties, gaps and overlaps") {
  on_each_device([](Backend) {
    std::mt19937 random(3);
    for (int draw = 0; draw < (runs_in_full() ? 150 : 30); ++draw) {
      const int rank = runs_in_full() ? 1 + draw % 3 : 2;
      const Shape window = draw_options(random, rank, 2, 4);
      const PoolOptions options = {draw_options(random, rank, 1, 5), draw_options(random, rank, 0, 1)};
      const Shape shape = image_of(2, 3, draw_options(random, rank, 4, 11));
      CAPTURE(shape, window, options.stride, options.padding);
      check_on_whole_numbers([&](const Tensors& x) { return max_pool(x[0], window, options); }, {shape});
    }
    const Function global = [](const Tensors& x) { return max_pool(x[0], 40); };
    CHECK(cost_of({global({uniform(random, {2, 3, 40, 40})})}).native_kernels == 0);
    check_on_whole_numbers(global, {{2, 3, 40, 40}});
  });
}

TEST_CASE("max_pool takes a window's first NaN, and never its padding") {
  constexpr double inf = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();
  on_each_device([](Backend) {
    const Tensor image = track(tensor({-inf, -inf, 1, nan, nan, 2, 3}, {1, 1, 7}));
    const Tensor pooled = max_pool(image, 3, {.stride = 2, .padding = 1});
    check_close(pooled, tensor({-inf, nan, nan, 3}, {1, 1, 4}));
    check_values(vjp(pooled, {image}, tensor({1, 2, 4, 8}, {1, 1, 4}))[0], {1, 0, 0, 6, 0, 0, 8});
    check_values(max_pool(tensor({1, 200, 7, 3}, {1, 1, 4}, DType::u8), 2), {200, 7});
  });
}

TEST_CASE("a weight that is not finite reaches only its own pixels of conv_transpose") {
  on_each_device([](Backend) {
    for (const auto& [image, weight] :
         {std::pair<Shape, Shape>{{1, 2, 5, 6}, {2, 3, 3, 3}}, {{4, 32, 40, 41}, {32, 64, 3, 3}}}) {
      const Function spoilt = [](const Tensors& x) {
        const Tensor is_hit = equal(reshape(arange(x[1].numel()), x[1].shape()), 9);
        return detach(conv_transpose(x[0], where(is_hit, std::numeric_limits<double>::quiet_NaN(), x[1]),
                                     {.allow_winograd = false}));
      };
      check_on_whole_numbers(spoilt, {image, weight});
    }
  });
}

}  // namespace
}  // namespace weft::test

// The native kernels against the composed forms on the reference backend, where the oracle has no cases.
#include <limits>

#include "gpu/devices.hpp"

namespace weft::test {
namespace {

constexpr Padding paddings[] = {Padding::zeros, Padding::border, Padding::reflection, Padding::circular};
constexpr Mode modes[] = {Mode::nearest, Mode::linear, Mode::cubic, Mode::bspline};
constexpr Layout layouts[] = {Layout::channels_first, Layout::channels_last};

template <class Options, class Op>
void check_op(const Op& op, Options options, const Tensors& inputs, double tolerance = 2e-5) {
  check_against_reference(
      [&](Impl impl) {
        options.impl = impl;
        return with_gradients([&](const Tensors& x) { return op(x, options); }, inputs);
      },
      tolerance);
}

Tensor by_grid(const Tensors& x, const SampleOptions& options) { return grid_sample(x[0], x[1], options); }
Tensor by_flow(const Tensors& x, const SampleOptions& options) { return flow_sample(x[0], x[1], options); }
auto by_theta(const Shape& size) {
  return [=](const Tensors& x, const SampleOptions& options) { return affine_sample(x[0], x[1], size, options); };
}

TEST_CASE("samplers at ties, edges, far and NaN coordinates") {
  constexpr float inf = std::numeric_limits<float>::infinity(), nan = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> values = {0,     0.5,  1,    1.5,  2.5,  3,     3.5, -0.5, -1,
                                     -0.75, 0.25, 9.25, 1e10, 3e38, -3e38, inf, -inf, nan};
  std::vector<float> pairs;
  for (const float y : values) {
    for (const float x : values) pairs.insert(pairs.end(), {x, y});
  }
  const Tensor grid = from_data(pairs, {1, values.size(), values.size(), 2});
  on_each_device([&](Backend) {
    std::mt19937 random(1);
    for (const Mode mode : modes) {
      for (const Padding padding : paddings) {
        for (const int variant : {0, 1, 2, 3, 4, 5, 6, 7}) {
          INFO("mode " << static_cast<int>(mode) << ", padding " << static_cast<int>(padding) << ", variant "
                       << variant);
          const Coords coords = (variant & 2) != 0 ? Coords::pixel : Coords::normalized;
          check_op(by_grid, SampleOptions{mode, padding, 0.5, (variant & 1) != 0, coords},
                   {uniform(random, {1, 2, (variant & 4) != 0 ? 1 : 3, 4}), grid});
        }
      }
    }
  });
}

TEST_CASE("antialiased warps, splats and mutual information") {
  on_each_device([](Backend) {
    std::mt19937 random(1);
    const Tensor image = uniform(random, {1, 2, 19, 23}), flow = uniform(random, {1, 2, 19, 23});
    check_op(by_theta({5, 4}), SampleOptions{.antialias = true},
             {image, tensor({0.9, -0.21, 0.03, 0.33, 0.5, 0.07}, {1, 2, 3})});
    check_op([](const Tensors& x, const SampleOptions& options) { return flow_splat(x[0], x[1], options); },
             SampleOptions{}, {image, flow});
    check_op([](const Tensors& x, const SampleOptions& options) { return splat(x[0], x[1], {4, 5}, options); },
             SampleOptions{}, {uniform(random, {1, 2, 30}), uniform(random, {3, 30, 2})});
    check_op([](const Tensors& x,
                const SampleOptions&) { return mutual_information(x[0], square(x[0]) + x[1], {.bins = 8}); },
             SampleOptions{}, {image, flow});
  });
}

TEST_CASE("a pixel that is no tap does not reach a sample") {
  on_each_device([](Backend) {
    const Tensor image = tensor({std::numeric_limits<double>::infinity(), 1, 2, 3}, {1, 1, 2, 2});
    const Tensors all = with_gradients([](const Tensors& x) { return by_grid(x, {.impl = Impl::fused}); },
                                       {image, tensor({-5, -5}, {1, 1, 1, 2})});
    eval(all);
    for (const Tensor& each : all) check_values(each, std::vector<double>(each.numel(), 0));
  });
}

TEST_CASE("an identity warp picks the cells that the composed form picks") {
  on_each_device([](Backend) {
    std::mt19937 random(2);
    const Tensor image = uniform(random, {1, 1, 37, 53}), theta = tensor({1, 0, 0, 0, 1, 0}, {1, 2, 3});
    for (const bool align_corners : {false, true}) {
      check_op(by_theta({37, 53}), SampleOptions{.align_corners = align_corners}, {image, theta});
      check_against_reference(
          [&](Impl impl) -> Tensors {
            return {affine_grid(theta, {37, 53}, {.align_corners = align_corners, .impl = impl})};
          },
          0);
    }
    check_close(affine_sample(image, theta, {37, 53}, {.coords = Coords::pixel}), image);
  });
}

TEST_CASE("samplers with many channels, and a batch of 1 on either side") {
  on_each_device([](Backend) {
    std::mt19937 random(3);
    for (const Layout layout : layouts) {
      for (const Shape& batch : {Shape{1, 3}, {3, 1}, {2, 2}}) {
        INFO("batches " << batch << ", layout " << static_cast<int>(layout));
        const bool is_last = layout == Layout::channels_last;
        const Tensor image = uniform(random, is_last ? Shape{batch[0], 6, 7, 70} : Shape{batch[0], 70, 6, 7});
        const Tensor flow = uniform(random, is_last ? Shape{batch[1], 5, 9, 2} : Shape{batch[1], 2, 5, 9});
        const SampleOptions options{.layout = layout};
        check_op(by_grid, options, {image, uniform(random, {batch[1], 11, 2})});
        check_op(by_flow, options, {image, flow});
        check_op(by_theta({21, 30}), options, {image, uniform(random, {batch[1], 2, 3})});
        check_op(by_theta({5, 4}), options, {image, uniform(random, {batch[1], 3, 3}, DType::f32, 0.5, 1)});
      }
    }
  });
}

TEST_CASE("a homography's point at infinity sends no gradient") {
  on_each_device([](Backend) {
    const auto grid = [](const Tensors& x, const AffineGridOptions& options) {
      return affine_grid(x[0], {3, 4}, options);
    };
    check_op(grid, AffineGridOptions{.coords = Coords::pixel}, {tensor({1, 0, 0, 0, 1, 0, 1, 0, -1}, {1, 3, 3})});
  });
}

TEST_CASE("native kernels take every dtype") {
  on_each_device([](Backend) {
    std::mt19937 random(4);
    std::vector<DType> dtypes = {DType::u8};
    if (runs_in_full()) dtypes.insert(dtypes.end(), {DType::boolean, DType::i32, DType::i64, DType::f32, DType::f64});
    for (const DType dtype : dtypes) {
      INFO("dtype " << static_cast<int>(dtype));
      const Tensor image = uniform(random, {2, 4, 5, 6}, dtype, 0, 200);
      const DType positions = dtype == DType::f32 ? DType::f64 : DType::f32;
      for (const Mode mode : {Mode::nearest, Mode::linear}) {
        const SampleOptions options{.mode = mode, .fill = 7};
        check_op(by_flow, options, {image, uniform(random, {2, 2, 5, 6}, positions, -2, 2)});
        if (runs_in_full()) check_op(by_theta({4, 3}), options, {image, uniform(random, {2, 2, 3}, positions)});
        check_op([](const Tensors& x, const auto& o) { return resize(x[0], {7, 4}, o); }, ResizeOptions{mode}, {image});
      }
      check_op([](const Tensors& x, const auto& o) { return extract_patches(x[0], 3, o); }, PatchOptions{.padding = 1},
               {image});
      check_op([](const Tensors& x, const auto& o) { return fold(x[0], {6, 7}, 2, o); }, PatchOptions{}, {image});
    }
  });
}

TEST_CASE("wide filters run an axis at a time, and stay accurate") {
  on_each_device([](Backend) {
    std::mt19937 random(5);
    const auto thumbnail = [](const Tensors& x, const ResizeOptions& options) { return resize(x[0], {5, 9}, options); };
    for (const Layout layout : layouts) {
      check_op(thumbnail, ResizeOptions{.antialias = true, .layout = layout}, {uniform(random, {5, 40, 50, 30})});
    }
    const Tensor image = uniform(random, {2, 3, 12, 17});
    for (const Padding padding : paddings) {
      const Function blur = [&](const Tensors& x) { return gaussian_blur(box_filter(x[0], 3, padding), 1.5, padding); };
      check_against_reference([&](Impl) { return with_gradients(blur, {image}); }, 1e-5);
    }
    const int length = 1'000'000;
    check_values(avg_pool(from_data(std::vector<float>(length, 1), {1, 1, length}), length), {1}, 1e-4);
  });
}

TEST_CASE("a sampler's two gradients take one native launch") {
  on_each_device([](Backend) {
    std::mt19937 random(6);
    const Tensors all = with_gradients([](const Tensors& x) { return by_grid(x, {}); },
                                       {uniform(random, {2, 3, 4, 5}), uniform(random, {2, 6, 7, 2})});
    CHECK(cost_of(all).native_kernels == 2);
  });
}

TEST_CASE("sampling an image of more than 2^30 elements reads the right pixel") {
  if (!runs_in_full()) return;
  on_each_device([](Backend) {
    const std::int64_t side = 33000;
    std::vector<std::uint8_t> pixels(side * side);
    pixels.back() = 77;
    const Tensor image = borrow(std::span(pixels), {1, 1, side, side}, nullptr);
    const Tensor corner = tensor({side - 1, side - 1, side - 1.5, side - 1}, {1, 2, 2});
    check_values(grid_sample(image, corner, {.coords = Coords::pixel, .impl = Impl::fused}), {77, 38.5});
  });
}

}  // namespace
}  // namespace weft::test

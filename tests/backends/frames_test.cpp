// Pictures in bytes or with their channels last, and the work that their kernels take over.
#include "against_reference.hpp"
#include "backends/cpu/native/separable/loops.hpp"

namespace weft::test {
namespace {

Tensor random_frames(std::mt19937& random, const Shape& shape, DType dtype) {
  return evaluated(cast(uniform(random, shape, DType::f32, 0, 256), dtype));
}

Shape frames_shape(std::int64_t batch, std::int64_t channels, const Shape& size, Layout layout) {
  return layout == Layout::channels_last ? Shape{batch, size[0], size[1], channels}
                                         : Shape{batch, channels, size[0], size[1]};
}

TEST_CASE("frames are sampled as the reference does, up to their last byte") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 192; ++trial) {
    const SampleOptions options = {.mode = std::array{Mode::nearest, Mode::linear, Mode::cubic}[trial % 3],
                                   .padding = static_cast<Padding>(between(random, 0, 3)),
                                   .fill = 7,
                                   .coords = Coords::pixel,
                                   .layout = trial / 3 % 4 == 0 ? Layout::channels_first : Layout::channels_last};
    const Shape size = {between(random, 1, 12), between(random, 1, 40)};
    const Tensor frames = random_frames(random, frames_shape(2, 1 + trial / 12 % 4, size, options.layout),
                                        trial / 48 % 2 == 0 ? DType::u8 : DType::f32);
    // Most points lie in the last rows, so that whole vectors of them do.
    const double margin = trial < 96 ? 0 : 3;
    const Shape points = {2, 3, between(random, 1, 120), 1};
    const auto height = static_cast<double>(size[0]), width = static_cast<double>(size[1]);
    Tensor grid = concat({uniform(random, points, DType::f32, -margin, width - 1 + margin),
                          uniform(random, points, DType::f32, height - 4 - margin, height - 1 + margin)},
                         3);
    if (margin > 0) grid = mask_fill(grid, uniform(random, grid.shape()) > 0.99, NAN);
    CAPTURE(trial, frames.shape(), points);
    check_against_reference([&] { return Tensors{grid_sample(frames, grid, options)}; });
  }
}

TEST_CASE("frames and windows of them are resized as the reference does") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 120; ++trial) {
    const Mode mode = std::array{Mode::nearest, Mode::linear, Mode::cubic, Mode::area, Mode::lanczos}[trial % 5];
    const Layout layout = trial % 4 == 0 ? Layout::channels_first : Layout::channels_last;
    const ResizeOptions options = {
        .mode = mode, .antialias = mode != Mode::nearest && trial % 7 == 0, .layout = layout};
    const Shape size = {2 * between(random, 1, 12), 2 * between(random, 64, 150)};
    const Shape wanted =
        trial % 3 == 0 ? Shape{size[0] / 2, size[1] / 2} : Shape{between(random, 1, 30), between(random, 32, 400)};
    const std::int64_t border = between(random, 0, 1) * 3;
    const Tensor frames =
        random_frames(random, frames_shape(2, between(random, 1, 4), {size[0] + border, size[1] + border}, layout),
                      between(random, 0, 1) == 0 ? DType::u8 : DType::f32);
    const int rows = layout == Layout::channels_last ? 1 : 2;
    CAPTURE(trial, frames.shape(), wanted);
    check_against_reference([&] {
      const Tensor window = slice(slice(frames, rows, border), rows + 1, border);
      return Tensors{resize(window, wanted, options), resize(cast(window, DType::f32), wanted, options)};
    });
  }
}

TEST_CASE("a pixel that is not finite reaches only the resized pixels that read it") {
  const Tensor is_spoilt = reshape(equal(arange(6 * 200 * 3), 1501), {1, 6, 200, 3});
  for (const Shape& size : {Shape{3, 77}, Shape{9, 333}}) {
    check_against_reference([&] {
      return Tensors{is_finite(resize(where(is_spoilt, HUGE_VAL, 1), size, {.layout = Layout::channels_last}))};
    });
  }
}

TEST_CASE("cropping, resizing, normalising and moving the channels is one kernel, which stores only its result") {
  std::mt19937 random(3);
  const Tensor frames = random_frames(random, {2, 300, 500, 3}, DType::u8), mean = tensor({120, 110, 100}, {3});
  for (const std::int64_t left : {100, 133}) {
    const auto build = [&] {
      const Tensor crop = cast(slice(frames, 2, left, left + 300), DType::f32);
      return Tensors{permute((resize(crop, {150, 170}, {.layout = Layout::channels_last}) - mean) / 58, {0, 3, 1, 2})};
    };
    check_against_reference(build);
    if (cpu::row_sum_loops().sum_lanes == nullptr) continue;  // Without AVX2, the steps stay apart.
    const Stats cost = cost_on_one_thread(build());
    CHECK(cost.kernels == 1);
    CHECK(cost.peak_bytes < 2 * 150 * 170 * 3 * 4 * 5 / 4);
  }
}

TEST_CASE("a warp from bytes to bytes is one kernel, with the bits of its steps") {
  std::mt19937 random(4);
  const Tensor theta = tensor({0.9, -0.2, 0.05, 0.2, 0.9, 0}, {1, 2, 3});
  for (const Layout layout : {Layout::channels_first, Layout::channels_last}) {
    const Tensor frames = random_frames(random, frames_shape(2, 3, {200, 301}, layout), DType::u8);
    const auto warp = [&](const Tensor& x) {
      return affine_sample(x, theta, {190, 311}, {.mode = Mode::cubic, .layout = layout});
    };
    const Tensor expected = evaluated(cast(round(evaluated(warp(frames))), DType::u8)),
                 bytes = cast(round(warp(cast(frames, DType::f32))), DType::u8);
    const Stats cost = cost_on_one_thread({bytes});
    CHECK(cost.kernels == 1);
    CHECK(cost.peak_bytes < 2 * bytes.numel());
    check_close(bytes, expected);
    check_against_reference([&] { return Tensors{warp(frames) - warp(255 - frames), sum(warp(frames) * 2, 1)}; }, 1e-4);
  }
}

}  // namespace
}  // namespace weft::test

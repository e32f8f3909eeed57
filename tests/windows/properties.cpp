// Seeded draws of ranks, sizes, options, layouts and views.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "checks.hpp"

using namespace weft;
using namespace weft::test;

namespace {

int draw_rank(std::mt19937& random) { return static_cast<int>(between(random, 1, 3)); }
template <class Enum>
Enum draw_up_to(std::mt19937& random, Enum last) {
  return static_cast<Enum>(between(random, 0, static_cast<int>(last)));
}
DType draw_dtype(std::mt19937& random) {
  return between(random, 0, 2) > 0 ? DType::f32 : draw_up_to(random, DType::f64);
}
std::int64_t draw_channels(std::mt19937& random) { return std::array{1, 1, 2, 3, 5, 17}[between(random, 0, 5)]; }

/// Shrinks the window where it would not fit.
Shape fitted(const Shape& window, const Shape& size, const Shape& dilation, const Shape& padding) {
  std::vector<std::int64_t> result;
  for (int i = 0; i < std::ssize(size); ++i) {
    result.push_back(std::min(window[i], (size[i] + 2 * padding[i] - 1) / dilation[i] + 1));
  }
  return result;
}

/// Unlike pad, this mirrors or wraps as often as it takes.
Tensor pad_last_axis(const Tensor& x, std::int64_t before, std::int64_t after, Padding padding) {
  const std::int64_t n = x.size(-1);
  if (padding == Padding::zeros) return pad(x, before, after);
  if (padding == Padding::border || n == 1) return pad(x, before, after, Padding::border);
  const Tensor period = padding == Padding::circular ? x : concat({x, flip(slice(x, -1, 1, -1), -1)}, -1);
  return index_select(period, -1, remainder(arange(before + n + after) - before, period.size(-1)));
}

/// Pads and sums shifted slices: a blur that shares nothing with the tap tables.
Tensor blur_by_slices(Tensor x, const std::vector<double>& weights, Padding padding) {
  const std::int64_t count = std::ssize(weights);
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Tensor padded = pad_last_axis(transpose(x, axis, -1), (count - 1) / 2, count / 2, padding);
    Tensors terms;
    for (int k = 0; k < count; ++k) terms.push_back(slice(padded, -1, k, k + x.size(axis)) * weights[k]);
    x = transpose(sum(stack(terms), 0), axis, -1);
  }
  return x;
}

std::vector<double> gaussian(double sigma) {
  const int radius = static_cast<int>(4 * sigma + 0.5);
  std::vector<double> weights;
  double total = 0;
  for (int x = -radius; x <= radius; ++x) total += weights.emplace_back(std::exp(-x * x / (2 * sigma * sigma)));
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace

TEST_CASE("resize: both forms agree and the gradient is the adjoint") {
  std::mt19937 random(1);
  for (int draw = 0; draw < 150; ++draw) {
    const int rank = draw_rank(random);
    ResizeOptions options = {draw_up_to(random, Mode::cubic), draw_up_to(random, Align::asymmetric), false,
                             draw_up_to(random, Layout::channels_last)};
    options.antialias = options.mode != Mode::nearest && options.align == Align::half_pixel && between(random, 0, 1);
    const std::int64_t channels = draw_channels(random);
    const Shape shape =
        image_of(between(random, 1, 3), channels, draw_size(random, rank, 6000 / channels), options.layout);
    const Shape size = draw_size(random, rank, 6000 / channels);
    const Tensor image = draw_tensor(random, shape, draw_dtype(random));
    CAPTURE(draw, shape, size, options.mode, options.align, options.antialias, options.layout, image.dtype());
    const auto op = [&](const Tensors& x, Impl impl) {
      options.impl = impl;
      return resize(x[0], size, options);
    };
    check_forms_agree(random, op, {image});
    check_adjoint(random, [&](const Tensors& x) { return op(x, Impl::fused); }, {image});
  }
}

TEST_CASE("extract_patches and fold: both forms agree and each is the other's gradient") {
  std::mt19937 random(2);
  for (int draw = 0; draw < 120; ++draw) {
    const int rank = draw_rank(random);
    const std::int64_t widest = rank == 3 ? 4 : 9;
    PatchOptions options = {draw_options(random, rank, 1, draw % 2 == 0 ? 2 : widest),
                            draw_options(random, rank, 1, draw % 3 == 0 ? 3 : 1)};
    options.same = between(random, 0, 3) == 0;
    options.padding = draw_options(random, rank, 0, options.same ? 0 : between(random, 0, 3));
    options.layout = draw_up_to(random, Layout::channels_last);
    const std::int64_t channels = draw_channels(random);
    const Shape size = draw_size(random, rank, 1200 / channels);
    Shape window = draw_options(random, rank, 1, widest);
    if (!options.same) window = fitted(window, size, options.dilation, options.padding);
    const DType dtype = draw_dtype(random);
    const Tensor image = draw_tensor(random, image_of(between(random, 1, 2), channels, size, options.layout), dtype);
    CAPTURE(draw, image.shape(), window, options.stride, options.dilation, options.padding, options.same,
            options.layout, dtype);
    const auto extract = [&](const Tensors& x, Impl impl) {
      options.impl = impl;
      return extract_patches(x[0], window, options);
    };
    const auto add_up = [&](const Tensors& x, Impl impl) {
      options.impl = impl;
      return fold(x[0], size, window, options);
    };
    const auto fused = [&](const Tensors& x) { return extract(x, Impl::fused); };
    const Tensor patches = draw_tensor(random, fused({image}).shape(), dtype);
    check_forms_agree(random, extract, {image});
    check_forms_agree(random, add_up, {patches});
    check_adjoint(random, fused, {image});
    if (dtype >= DType::f32)
      check_close(add_up({patches}, Impl::fused), result_and_gradients(fused, {image}, patches)[1]);
  }
}

TEST_CASE("conv: both forms agree and the gradient is the adjoint") {
  std::mt19937 random(3);
  for (int draw = 0; draw < 80; ++draw) {
    const int rank = draw_rank(random);
    ConvOptions options = {draw_options(random, rank, 1, 1 + draw % 3),
                           draw_options(random, rank, 1, 1 + draw % 4 / 3)};
    options.same = between(random, 0, 3) == 0;
    options.padding = draw_options(random, rank, 0, options.same ? 0 : between(random, 0, 2));
    options.groups = static_cast<int>(between(random, 1, 3));
    const std::int64_t batch = std::array{1, 2, 3, 16, 23, 32}[between(random, 0, 5)];
    const std::int64_t channels = between(random, 1, 3);
    const Shape size = draw_size(random, rank, 2500 / batch / options.groups);
    Shape window = draw_options(random, rank, 1, rank == 3 ? 3 : 5);
    if (!options.same) window = fitted(window, size, options.dilation, options.padding);
    const DType dtype = draw_dtype(random);
    const Tensors inputs = {
        draw_tensor(random, image_of(batch, channels * options.groups, size), dtype),
        draw_tensor(random, image_of(between(random, 1, 11) * options.groups, channels, window), dtype)};
    CAPTURE(draw, inputs[0].shape(), inputs[1].shape(), options.stride, options.dilation, options.padding, options.same,
            dtype);
    const auto op = [&](const Tensors& x, Impl impl) {
      options.impl = impl;
      return conv(x[0], x[1], options);
    };
    check_forms_agree(random, op, inputs);
    check_adjoint(random, [&](const Tensors& x) { return op(x, Impl::fused); }, inputs);
    // A gradient asked for alone.
    check_forms_agree(random,
                      [&](const Tensors& x, Impl impl) {
                        return draw % 2 == 0 ? op({x[0], inputs[1]}, impl) : op({inputs[0], x[0]}, impl);
                      },
                      {inputs[draw % 2]});
  }
}

TEST_CASE("pools agree with the reference backend") {
  std::mt19937 random(4);
  for (int draw = 0; draw < 60; ++draw) {
    const int rank = draw_rank(random);
    const std::int64_t channels = draw_channels(random);
    const Shape size = draw_size(random, rank, 600 / channels);
    const Shape padding = draw_options(random, rank, 0, 1);
    const Shape window = fitted(draw_options(random, rank, 2, rank == 3 ? 3 : 5), size, {1, 1, 1}, padding);
    const PoolOptions options = {draw % 2 == 0 ? Shape{} : draw_options(random, rank, 1, 4), padding};
    Tensor image = draw_tensor(random, image_of(between(random, 1, 2), channels, size), draw_dtype(random));
    if (draw % 3 == 0) image = round(image * 2);  // Many ties.
    CAPTURE(draw, image.shape(), window, options.stride, padding, image.dtype());
    const auto average = [&](const Tensors& x) { return avg_pool(x[0], window, options); };
    check_against_reference(random, [&](const Tensors& x) { return max_pool(x[0], window, options); }, {image});
    check_against_reference(random, average, {image});
    check_adjoint(random, average, {image});
  }
}

TEST_CASE("blurs agree with padding and summing slices") {
  std::mt19937 random(5);
  for (int draw = 0; draw < 48; ++draw) {
    const auto padding = static_cast<Padding>(draw % 4);
    const Shape shape =
        image_of(between(random, 1, 2), between(random, 1, 3), draw_size(random, draw_rank(random), 1200));
    const Tensor image = draw_tensor(random, shape, draw % 3 == 0 ? DType::f64 : DType::f32);
    const int window = static_cast<int>(between(random, 1, 12));
    const double sigma = 0.1 * window;
    CAPTURE(draw, shape, padding, window);
    const bool is_box = draw % 8 < 4;
    const auto blur = [&](const Tensors& x) {
      return is_box ? box_filter(x[0], window, padding) : gaussian_blur(x[0], sigma, padding);
    };
    const std::vector<double> weights = is_box ? std::vector<double>(window, 1.0 / window) : gaussian(sigma);
    check_agreement(random, blur, [&](const Tensors& x) { return blur_by_slices(x[0], weights, padding); }, {image});
    check_against_reference(random, blur, {image});
    check_adjoint(random, blur, {image});
  }
}

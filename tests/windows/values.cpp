// Values worked out by hand, among them those that other frameworks have got wrong.
#include <cmath>
#include <limits>
#include <vector>

#include "checks.hpp"

using namespace weft;
using namespace weft::test;

namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor row(std::initializer_list<double> values, DType dtype = DType::f32) {
  return tensor(values, {1, 1, values.size()}, dtype);
}
Tensor count_from_1(int count) { return reshape(arange(count, DType::f32) + 1, {1, 1, count}); }
Tensor gradient_of_sum(const Function& op, const Tensor& x) {
  return result_and_gradients(op, {x}, ones(op({x}).shape(), x.dtype()))[1];
}

TEST_CASE("area is the mean of what a pixel covers, also while another axis grows") {
  const Tensor stripes = expand(cast(equal(remainder(arange(64), 8), 4), DType::f32), {1, 1, 4, 64});
  check_close(resize(stripes, {5, 8}, {.mode = Mode::area}), full({1, 1, 5, 8}, 0.125), 1e-6);
}

}  // namespace

TEST_CASE("resize to length 1 divides by no zero") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  check_values(resize(row({10, 20, 40, 80}), 1, {.align = Align::corners, .impl = impl}), {10});
  check_values(resize(row({10, 20, 40, 80}), 1, {.impl = impl}), {30});
  check_values(resize(row({10, 20, 40, 80}), 1, {.mode = Mode::nearest, .align = Align::corners, .impl = impl}), {10});
  check_values(resize(row({7}), 3, {.mode = Mode::cubic, .impl = impl}), {7, 7, 7}, 1e-7);
}

TEST_CASE("nearest resize picks by exact arithmetic and obeys the alignment") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  const auto picks = [&](int n, int m, Align align) {
    return resize(count_from_1(n) - 1, m, {.mode = Mode::nearest, .align = align, .impl = impl});
  };
  check_values(slice(picks(2, 41, Align::half_pixel), -1, 19, 21), {0, 1});
  check_values(picks(6, 2, Align::half_pixel), {1, 4});
  check_values(picks(6, 2, Align::asymmetric), {0, 3});
  check_values(picks(2, 4, Align::corners), {0, 0, 1, 1});
  check_values(picks(2, 3, Align::corners), {0, 1, 1});
}

TEST_CASE("nearest resize keeps labels, and the other modes make them floating") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  const std::int64_t label = (std::int64_t{1} << 60) + 1;
  const Tensor labels = from_data(std::vector<std::int64_t>{label, -3}, {1, 1, 2});
  CHECK(resize(labels, 4, {.mode = Mode::nearest, .impl = impl}).to_vector<std::int64_t>() ==
        std::vector<std::int64_t>{label, label, -3, -3});
  check_close(resize(row({0, 255}, DType::u8), 4, {.impl = impl}), row({0, 63.75, 191.25, 255}));
}

TEST_CASE("antialiasing drops the taps outside the image and renormalises") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  check_values(resize(row({7, 14, 28, 56}), 2, {.antialias = true, .impl = impl}), {13, 38}, 1e-6);
}

TEST_CASE("a NaN reaches only the results that it is a tap of") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  // Wide enough for the vector paths, with the NaN where short rows of taps would be filled up from.
  const auto with_nan = [](const Shape& shape) {
    const Tensor blank = ones(shape);
    return mask_fill(blank, equal(reshape(arange(blank.numel()), shape), 0), not_a_number);
  };
  const auto count_nan = [](const Tensor& x) { return sum(is_nan(x)).item(); };
  const auto op = [&](const Tensors& x) { return resize(x[0], {80, 80}, {.impl = impl}); };
  const Tensors outputs = result_and_gradients(op, {with_nan({1, 1, 40, 40})}, with_nan({1, 1, 80, 80}));
  CHECK(count_nan(outputs[0]) == 9);
  CHECK(count_nan(outputs[1]) == 1);
  CHECK(count_nan(resize(with_nan({1, 1, 40, 40}), {40, 10}, {.antialias = true, .impl = impl})) == 1);
  CHECK(count_nan(extract_patches(with_nan({1, 1, 40, 40}), 3, {.padding = 1, .impl = impl})) == 4);
  CHECK(count_nan(fold(with_nan({1, 9, 40, 40}), {40, 40}, 3, {.padding = 1, .impl = impl})) == 0);
  CHECK(count_nan(conv(with_nan({32, 1, 9, 9}), ones({1, 1, 3, 3}), {.padding = 1, .impl = impl})) == 4);
  CHECK(count_nan(box_filter(with_nan({1, 1, 40, 40}), 5)) == 9);
}

TEST_CASE("resize_flow scales each component by its own axis") {
  const Tensor flow = expand(tensor({1, 10}, {1, 2, 1, 1}), {1, 2, 4, 4});
  check_close(resize_flow(flow, {2, 12}), expand(tensor({3, 5}, {1, 2, 1, 1}), {1, 2, 2, 12}), 1e-6);
  check_close(resize_flow(flow, {2, 1}), expand(tensor({0.25, 5}, {1, 2, 1, 1}), {1, 2, 2, 1}), 1e-6);
}

TEST_CASE("same pads as TensorFlow does for any window and stride") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  check_values(select(extract_patches(count_from_1(5), 5, {.same = true, .impl = impl}), -1, 0), {0, 0, 1, 2, 3});
  check_values(extract_patches(count_from_1(4), 3, {.stride = 2, .same = true, .impl = impl}), {1, 3, 2, 4, 3, 0});
}

TEST_CASE("patches follow PyTorch's order with channels first and TensorFlow's with channels last") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  const Tensor image = reshape(arange(6), {1, 2, 3});
  check_values(extract_patches(image, 2, {.impl = impl}), {0, 1, 1, 2, 3, 4, 4, 5});
  check_values(extract_patches(transpose(image), 2, {.layout = Layout::channels_last, .impl = impl}),
               {0, 3, 1, 4, 1, 4, 2, 5});
}

TEST_CASE("fold sums integers in i64, and conv promotes") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  check_close(fold(full({1, 2, 2}, 200, DType::u8), 3, 2, {.impl = impl}), row({200, 400, 200}, DType::i64));
  const Tensor image = row({1, 2, 3}, DType::u8);
  check_close(conv(image, row({10, -1}, DType::i32), {.impl = impl}), row({8, 17}, DType::i32));
  check_close(conv(image, row({0.5, 1}, DType::f64), {.impl = impl}), row({2.5, 4}, DType::f64));
}

TEST_CASE("huge strides, dilations and paddings cost nothing") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  constexpr std::int64_t huge = std::int64_t{1} << 31;
  const Tensor image = full({1, 1, 1, 1, 1}, 7);
  const Tensor patches = extract_patches(image, 3, {.stride = huge, .dilation = huge, .padding = huge, .impl = impl});
  CHECK(sum(patches).item() == 7);
  check_values(conv(image, ones({1, 1, 3, 3, 3}), {.dilation = huge, .same = true, .impl = impl}), {7});
}

TEST_CASE("max_pool gives the gradient to the first maximum, and padding never wins") {
  const BackendScope scope(GENERATE(Backend::cpu, Backend::reference));
  const int planes = GENERATE(1, 20);
  const auto repeated = [&](std::initializer_list<double> values) { return expand(row(values), {1, planes, -1}); };
  const auto op = [](const Tensors& x) { return max_pool(x[0], 3, {.stride = 2, .padding = 1}); };
  const Tensor image = repeated({-infinity, -infinity, -5, -5, not_a_number, not_a_number, 9, 2, 2});
  check_close(op({image}), repeated({-infinity, -5, not_a_number, not_a_number, 2}));
  check_close(gradient_of_sum(op, image), repeated({1, 0, 1, 0, 1, 1, 0, 1, 0}));
  check_close(op({row({-3, -9, -1}, DType::i32)}), row({-3, -1}, DType::i32));
}

TEST_CASE("avg_pool counts padding as zeros") {
  check_values(avg_pool(row({3, 6, 9}), 3, {.stride = 2, .padding = 1}), {3, 5}, 1e-7);
  check_values(avg_pool(row({1, 3, 5, 9, 100}), 2), {2, 7});
}

TEST_CASE("box_filter pads in each of the four ways") {
  const Tensor image = row({3, 6, 12, 24});
  check_values(box_filter(image, 3), {3, 7, 14, 12}, 1e-7);
  check_values(box_filter(image, 3, Padding::border), {4, 7, 14, 20}, 1e-7);
  check_values(box_filter(image, 3, Padding::reflection), {5, 7, 14, 16}, 1e-7);
  check_values(box_filter(image, 3, Padding::circular), {11, 7, 14, 13}, 1e-7);
  check_values(box_filter(image, 2), {4.5, 9, 18, 12});
}

TEST_CASE("blurs take windows from one pixel to far wider than the image") {
  const Tensor image = row({3, 6, 12, 24}, DType::f64);
  check_close(gaussian_blur(image, 0), image);
  check_close(box_filter(image, 1), image);
  check_values(box_filter(image, 45), {1, 1, 1, 1}, 1e-12);
  check_values(box_filter(image, 400, Padding::circular), {11.25, 11.25, 11.25, 11.25}, 1e-12);
  check_values(box_filter(image, 600, Padding::reflection), {10.5, 10.5, 10.5, 10.5}, 1e-12);
  check_values(gaussian_blur(image, 1e4, Padding::border), {13.5, 13.5, 13.5, 13.5}, 1e-3);
}

TEST_CASE("an empty batch or channel list gives an empty result") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  for (const Shape& shape : {Shape{0, 2, 4, 4}, Shape{2, 0, 4, 4}}) {
    const auto check_empty = [&](const Function& op, const Shape& expected) {
      const Tensors outputs = result_and_gradients(op, {zeros(shape)}, zeros(expected));
      CHECK(outputs[0].shape() == expected);
      CHECK(outputs[1].shape() == shape);
    };
    const std::int64_t n = shape[0];
    const std::int64_t c = shape[1];
    check_empty([&](const Tensors& x) { return resize(x[0], {3, 5}, {.impl = impl}); }, {n, c, 3, 5});
    check_empty([&](const Tensors& x) { return extract_patches(x[0], 2, {.impl = impl}); }, {n, 4 * c, 3, 3});
    check_empty([&](const Tensors& x) { return fold(x[0], {4, 5}, {1, 2}, {.impl = impl}); }, {n, c / 2, 4, 5});
    check_empty([](const Tensors& x) { return max_pool(x[0], 2); }, {n, c, 2, 2});
    check_empty([](const Tensors& x) { return gaussian_blur(x[0], 1); }, shape);
    check_close(conv(zeros(shape), zeros({3, c, 2, 2}), {.impl = impl}), zeros({n, 3, 3, 3}));
  }
}

TEST_CASE("second derivatives pass through every op") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  std::mt19937 random(10);
  const Tensor image = uniform(random, {1, 2, 3, 4}, DType::f64);
  const Tensor weight = uniform(random, {2, 2, 2, 2}, DType::f64);
  const std::vector<Function> ops = {
      [&](const Tensors& x) { return resize(x[0], {5, 3}, {.mode = Mode::cubic, .impl = impl}); },
      [&](const Tensors& x) { return resize_flow(x[0], {2, 5}); },
      [&](const Tensors& x) { return extract_patches(x[0], 2, {.stride = 2, .same = true, .impl = impl}); },
      [&](const Tensors& x) { return fold(x[0], {3, 5}, {1, 2}, {.impl = impl}); },
      [&](const Tensors& x) { return conv(x[0], x[1], {.padding = {0, 1}, .impl = impl}); },
      [&](const Tensors& x) { return max_pool(x[0], 2, {.stride = 1}); },
      [&](const Tensors& x) { return gaussian_blur(avg_pool(x[0], 2, {.stride = 1}), 0.6); },
  };
  for (std::size_t i = 0; i < ops.size(); ++i) {
    CAPTURE(i);
    CHECK_THAT([&](const Tensors& x) { return sin(ops[i](x)); }, passes_gradcheck({image, weight}, {.order = 2}));
  }
}

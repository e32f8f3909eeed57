// Every public declaration of tensors and ops, called once as a user would. The other suites test them in depth.
#include <array>
#include <cmath>
#include <numbers>
#include <sstream>

#include <weft/xtensor.hpp>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

template <class T>
concept ReadsTemporaryData = requires(T x) { std::move(x).template data<float>(); };

static_assert(std::derived_from<Error, std::runtime_error>);
static_assert(std::is_constructible_v<Extent, std::size_t> && !std::is_constructible_v<Extent, bool>);
static_assert(std::is_convertible_v<int, Shape> && !std::is_convertible_v<bool, Shape>);
static_assert(std::is_assignable_v<Tensor&, Tensor> && !std::is_assignable_v<Tensor, Tensor>);
static_assert(!ReadsTemporaryData<Tensor>);
static_assert(std::is_convertible_v<Tensor, Operand> && std::is_convertible_v<Parameter, Operand> &&
              std::is_convertible_v<float, Operand>);

TEST_CASE("shapes and tensors") {
  const std::size_t rows = 2;
  const Shape shape{rows, 3};
  CHECK(shape == Shape(std::vector<std::int64_t>{2, 3}));
  CHECK((shape.size() == 2 && shape[-1] == 3 && *shape.begin() == 2 && shape.end() - shape.begin() == 2));
  CHECK((Axes().empty() && Shape(5) == Shape{5}));
  check_error([] { static_cast<void>(Tensor().shape()); }, {"expected"});

  const Tensor x = ones(shape) * 2;
  CHECK((x.shape() == shape && x.rank() == 2 && x.size(1) == 3 && x.numel() == 6 && x.dtype() == DType::f32));
  CHECK((!x.is_tracked() && !x.is_evaluated()));
  eval({x});
  CHECK((x.is_evaluated() && x.data<float>()[5] == 2 && x.to_vector<int>()[0] == 2 && sum(x).item() == 12));
  std::ostringstream text;
  text << shape << arange(3);
  CHECK(text.str().find("[0 1 2]") != std::string::npos);
}

TEST_CASE("creation") {
  const auto owner = std::make_shared<std::array<float, 2>>(std::array<float, 2>{1, 2});
  const Tensor borrowed = borrow(std::span(*owner), 2, owner);
  CHECK(borrowed.data<float>().data() == owner->data());
  check_close(from_data(*owner, 2), tensor({1, 2}, 2));
  check_close(zeros(2, DType::u8), full(2, 0, DType::u8));
  check_close(ones(1, DType::boolean), tensor({1}, 1, DType::boolean));
  check_values(eye(2, 3, DType::i32), {1, 0, 0, 0, 1, 0});
  check_close(arange(3, DType::f64), linspace(0, 2, 3, DType::f64));
  const auto draws = [] {
    manual_seed(7);
    return concat({rand(3), randn(3, DType::f32), cast(randperm(3), DType::f32)});
  };
  check_close(draws(), draws());
  check_close(from_xtensor(to_xtensor<double>(borrowed) + 1), tensor({2, 3}, 2, DType::f64));
}

TEST_CASE("elementwise ops") {
  const Tensor x = tensor({-1.5, 2}, 2);
  check_values((1 + x - x * 2) / -x, {2.5 / 1.5, 0.5}, 1e-6);
  Tensor y = x;
  y += 1;
  y -= x;
  y *= 6;
  y /= 2;
  check_values(y, {3, 3});
  check_values(concat({x < 2, x <= 2, x > 2, x >= 2, equal(x, 2), not_equal(x, 2)}),
               {1, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 0});
  const Tensor positive = x > 0;
  check_values(concat({positive & (!positive), positive | (!positive)}), {0, 0, 1, 1});
  check_values(concat({abs(x), floor(x), ceil(x), round(x), square(x)}), {1.5, 2, -2, 2, -1, 2, -2, 2, 2.25, 4});
  check_values(concat({relu(x), leaky_relu(x, 2), pow(x, 3), remainder(x, 2)}), {0, 2, -3, 2, -3.375, 8, 0.5, 0});
  check_values(concat({minimum(x, 0), maximum(0, x), clamp(x, -1, 1)}), {-1.5, 0, 0, 2, -1, 1});
  check_values(concat({where(positive, x, 7), mask_fill(x, positive, 7)}), {7, 2, -1.5, 7});
  check_values(concat({is_nan(sqrt(x)), is_finite(log(x))}), {1, 0, 0, 1});
  check_close(cast(x, DType::i32), tensor({-1, 2}, 2, DType::i32));

  const Tensor one = ones({}, DType::f64);
  constexpr double e = std::numbers::e;
  check_values(stack({exp(one), sin(one), cos(one), tanh(one), sigmoid(one), softplus(one), gelu(one)}),
               {e, std::sin(1.0), std::cos(1.0), std::tanh(1.0), e / (1 + e), std::log(1 + e),
                (1 + std::erf(std::sqrt(0.5))) / 2},
               1e-12);
}

TEST_CASE("shape, indexing and reduction ops") {
  const Tensor x = reshape(arange(6, DType::f32), {2, -1});
  const Tensor index = tensor({1, 0}, {2, 1}, DType::i64);
  check_close(flatten(x), squeeze(unsqueeze(arange(6, DType::f32), 0), 0));
  check_close(permute(x, {1, 0}), transpose(x));
  check_values(expand(select(x, 1, 0), {2, 2}), {0, 3, 0, 3});
  check_values(slice(flip(x, 1), 1, 0, to_end, 2), {2, 0, 5, 3});
  check_values(pad(select(x, 0, 1), 1, 1, Padding::circular), {5, 3, 4, 5, 3});
  check_values(pad(select(x, 0, 1), 1, 0, Padding::zeros, 9), {9, 3, 4, 5});
  check_values(diff(x, 0), {3, 3, 3});
  check_values(gather(x, 1, index), {1, 3});
  check_values(scatter_add(x, 1, index, ones({2, 1})), {0, 2, 2, 4, 4, 5});
  check_values(index_select(x, 0, flatten(index)), {3, 4, 5, 0, 1, 2});
  check_values(stack({sum(x), mean(x), min(x), max(x)}), {15, 2.5, 0, 5});
  check_values(concat({sum(x, 1, true), mean(x, 1, true), min(x, 1, true), max(x, 1, true)}, 1),
               {3, 1, 0, 2, 12, 4, 3, 5}, 1e-6);
  check_values(argmax(x, 1), {2, 2});
  check_values(softmax(zeros(2)), {0.5, 0.5});
  check_close(exp(log_softmax(x, 0)), softmax(x, 0), 1e-6);
  check_values(matmul(x, transpose(x, 0, 1)), {5, 14, 14, 50});
}

TEST_CASE("resampling ops") {
  const Tensor row = tensor({10, 20, 40, 80}, {1, 1, 4});
  const SampleOptions options{.mode = Mode::linear,
                              .padding = Padding::zeros,
                              .fill = 0,
                              .align_corners = false,
                              .coords = Coords::pixel,
                              .layout = Layout::channels_first,
                              .impl = Impl::automatic};
  const Tensor shift = tensor({1, 0.5}, {1, 1, 2});
  const Tensor grid = affine_grid(shift, 4, {.align_corners = false, .coords = Coords::pixel, .impl = Impl::fused});
  check_values(grid_sample(row, grid, options), {15, 30, 60, 40});
  check_values(affine_sample(row, shift, 4, options), {15, 30, 60, 40});
  check_values(flow_sample(row, full({1, 1, 4}, 0.5)), {15, 30, 60, 40});
  check_values(resize(row, 2), {15, 60});
  check_values(resize(row, 2,
                      {.mode = Mode::nearest,
                       .align = Align::asymmetric,
                       .antialias = false,
                       .layout = Layout::channels_first,
                       .impl = Impl::composed}),
               {10, 40});
  check_values(resize_flow(row, 2), {7.5, 30});
  const PatchOptions pairs{
      .stride = 2, .dilation = 1, .padding = 0, .same = false, .layout = Layout::channels_first, .impl = Impl::fused};
  check_values(extract_patches(row, 2, pairs), {10, 40, 20, 80});
  check_close(fold(extract_patches(row, 2, pairs), 4, 2, pairs), row);
}

TEST_CASE("filters and losses") {
  const Tensor row = tensor({3, 6, 12, 3}, {1, 1, 4});
  const ConvOptions options{.stride = 2, .dilation = 1, .padding = 0, .same = false, .groups = 1, .impl = Impl::fused};
  check_values(conv(row, ones({1, 1, 2}), options), {9, 15});
  check_values(max_pool(row, 2), {6, 12});
  check_values(avg_pool(row, 2, {.stride = 1, .padding = 0}), {4.5, 9, 7.5});
  check_values(box_filter(row, 3, Padding::border), {4, 7, 7, 6}, 1e-6);
  check_values(gaussian_blur(ones({1, 1, 4}), 0.5), {1, 1, 1, 1}, 1e-6);
  check_values(layer_norm(tensor({1, 3}, 2), 3), {-0.5, 0.5}, 1e-6);
  check_close(dropout(row, 0), row);

  check_values(stack({mse_loss(row, row + 2), l1_loss(row, row + 2), masked_mean(row, row > 3)}), {4, 2, 9});
  check_values(cross_entropy(zeros({1, 2}), zeros(1, DType::i64)), {std::numbers::ln2}, 1e-6);
  check_values(local_ncc(row, row, 3), {1, 1, 1, 1}, 1e-5);
  check_values(ssim(row / 12, row / 12, 3), {1, 1, 1, 1}, 1e-5);
  check_values(smoothness(row), {42}, 1e-6);
  check_values(integrate_velocity(ones({1, 1, 4}), 3), {1, 1, 1, 1}, 1e-6);
  check_values(min(jacobian_determinant(zeros({1, 2, 3, 3}))), {1});
}

}  // namespace
}  // namespace weft::test

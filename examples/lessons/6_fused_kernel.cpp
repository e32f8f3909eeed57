// Lesson 6. From a composition to threaded forward and backward kernels, checked, compared and profiled.
// The op is the cost volume of optical flow networks: how well each pixel of one image matches those around the same
// place in another. docs/kernels.md walks through this file.
#include <algorithm>
#include <iostream>

#include <weft/weft.hpp>

using namespace weft;
using std::int64_t;

namespace {

constexpr int64_t radius = 3, side = 2 * radius + 1, shifts = side * side;

// Two images [N, C, H, W] -> [N, 49, H, W]: for each shift, the mean over the channels of a times the shifted b.
Tensor composed(const Tensors& inputs) {
  const Tensor &a = inputs[0], &b = inputs[1];
  // The kernels trust what the composition has checked.
  if (a.rank() != 4 || a.shape() != b.shape())
    throw Error("correlation: expected two images [N, C, H, W] of one shape");
  const int64_t height = a.size(2), width = a.size(3);
  const auto with_margin = [](const Tensor& x) { return pad(x, {0, 0, radius, radius}, {0, 0, radius, radius}); };
  const Tensor wide_b = with_margin(b), is_inside = with_margin(ones({1, 1, height, width})) > 0;
  Tensors planes;
  for (int64_t shift = 0; shift < shifts; ++shift) {
    const int64_t top = shift / side, left = shift % side;
    const auto shifted = [&](const Tensor& x) { return slice(slice(x, 2, top, top + height), 3, left, left + width); };
    // Not the product with the margin's zeros, which would be NaN where a is.
    planes.push_back(where(shifted(is_inside), mean(a * shifted(wide_b), 1, true), 0));
  }
  return concat(planes, 1);
}

// One shift, and the columns x for which x + dx is inside the image too.
struct Shift {
  Shift(int64_t shift, int64_t width)
      : dy(shift / side - radius),
        dx(shift % side - radius),
        first(std::max<int64_t>(0, -dx)),
        count(width - std::abs(dx)) {}
  int64_t dy, dx, first, count;
};

void add_products(float* __restrict sums, const float* left, const float* right, int64_t count) {
  for (int64_t x = 0; x < count; ++x) sums[x] += left[x] * right[x];
}

// Turns sums over the channels into means.
void divide(float* row, int64_t width, int64_t channels) {
  for (int64_t x = 0; x < width; ++x) row[x] /= static_cast<float>(channels);
}

// A task is one row of one image, for every shift. It writes nothing that another does.
void forward(const ForwardArguments& arguments) {
  const TensorView<const float> a = arguments.input<float>(0), b = arguments.input<float>(1);
  const TensorView<float> cost = arguments.output<float>();
  const int64_t channels = a.size(1), height = a.size(2), width = a.size(3);
  parallel_for(a.size(0) * height, [&](int64_t task) {
    const int64_t n = task / height, y = task % height;
    for (int64_t shift = 0; shift < shifts; ++shift) {
      float* row = &cost(n, shift, y, 0);
      std::fill_n(row, width, 0);  // Outputs start uninitialised.
      const auto [dy, dx, first, count] = Shift(shift, width);
      if (y + dy < 0 || y + dy >= height || count <= 0) continue;
      for (int64_t c = 0; c < channels; ++c)
        add_products(row + first, &a(n, c, y, first), &b(n, c, y + dy, first + dx), count);
      divide(row, width, channels);
    }
  });
}

// Each row of a gradient collects its terms. Scattering them from the cotangent's rows would let tasks collide.
void backward(const BackwardArguments& arguments) {
  const TensorView<const float> cotangent = arguments.cotangent<float>();
  for (const int input : {0, 1}) {
    if (!arguments.wants(input)) continue;
    const TensorView<const float> other = arguments.input<float>(1 - input);
    const TensorView<float> gradient = arguments.gradient<float>(input);
    const int64_t channels = other.size(1), height = other.size(2), width = other.size(3);
    parallel_for(other.size(0) * height, [&](int64_t task) {
      const int64_t n = task / height, y = task % height;
      for (int64_t c = 0; c < channels; ++c) {
        float* row = &gradient(n, c, y, 0);
        std::fill_n(row, width, 0);
        for (int64_t shift = 0; shift < shifts; ++shift) {
          // b sees a by the opposite shift, and the cost of a pair lies at a's pixel.
          const auto [dy, dx, first, count] = Shift(input == 0 ? shift : shifts - 1 - shift, width);
          if (y + dy < 0 || y + dy >= height || count <= 0) continue;
          const float* weights = input == 0 ? &cotangent(n, shift, y, first) : &cotangent(n, shift, y + dy, first + dx);
          add_products(row + first, weights, &other(n, c, y + dy, first + dx), count);
        }
        divide(row, width, channels);
      }
    });
  }
}

Tensor matched(const CustomOp& correlation, const Tensors& features) {
  const LabelScope label("matching");
  return leaky_relu(correlation(features), 0.1);
}

// A small network that matches the features of two frames.
struct FlowNet : nn::Module {
  nn::Conv features = add("features", nn::Conv(3, 32, {3, 3}, {.same = true}));
  nn::Conv head = add("head", nn::Conv(shifts, 2, {3, 3}, {.same = true}));

  Tensor operator()(const CustomOp& correlation, const Tensor& first, const Tensor& second) const {
    return head(matched(correlation, {tanh(features(first)), tanh(features(second))}));
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const CustomOp correlation({
      .name = "correlation",
      .composed = composed,
      .forward_kernel = forward,
      .backward_kernel = backward,
      .dtypes = {DType::f32},
      .captures_nothing = true,
  });

  // Every axis has a size of its own, so that each is varied alone.
  const OpReport report = check_op(correlation, {randn({2, 3, 5, 6}), randn({2, 3, 5, 6})});
  std::cout << report << "\n\n";
  if (!report) return 1;

  const auto form = [&](Impl impl) -> Function {
    return [&, impl](const Tensors& inputs) { return correlation(inputs, impl); };
  };
  const Tensors features = {randn({2, 32, 64, 128}), randn({2, 32, 64, 128})};
  const Comparison comparison = compare(form(Impl::composed), form(Impl::fused), features, {.repeats = 5});
  std::cout << comparison << '\n';

  const FlowNet net;
  Adam adam(net.parameters());
  const Tensor first = rand({2, 3, 64, 128}), second = roll(first, 1, 3), flow = ones({2, 2, 64, 128});
  eval({first, second, flow});
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) adam.step(mse_loss(net(correlation, first, second), flow));
  };
  train(1);  // The first step also draws the weights.
  const ProfileScope profile;
  train(20);
  std::cout << profile;
  return comparison ? 0 : 1;
}

// Networks whose convolutions run with the channels last.
#include <cmath>

#include "against_reference.hpp"

namespace weft::test {
namespace {

/// Makes its weights on the first pass, and finds them again on later ones.
class Layers {
 public:
  explicit Layers(unsigned seed) : random_(seed) {}

  void restart() { next_ = 0; }
  const Tensors& weights() const { return weights_; }

  Tensor weight(const Shape& shape, double low = -1, double high = 1) {
    if (next_ == weights_.size()) weights_.push_back(track(uniform(random_, shape, DType::f32, low, high)));
    return weights_[next_++];
  }
  Tensor per_channel(const Tensor& x, double low = -1) {
    std::vector<std::int64_t> shape(x.rank() - 1, 1);
    shape[0] = x.size(1);
    return weight(shape, low);
  }
  Tensor convolved(const Tensor& x, std::int64_t filters, std::int64_t window, const ConvOptions& options = {}) {
    std::vector<std::int64_t> shape(x.rank(), window);
    shape[0] = filters;
    shape[1] = x.size(1) / options.groups;
    const double bound = std::sqrt(3 / (static_cast<double>(shape[1]) * std::pow(window, x.rank() - 2)));
    return conv(x, weight(shape, -bound, bound), options);
  }
  Tensor frozen_norm(const Tensor& x) {
    const Tensor centred = x - per_channel(x);
    const Tensor normal = centred / sqrt(per_channel(x, 0.5) + 1e-5);
    const Tensor scaled = normal * per_channel(x);
    return scaled + per_channel(x);
  }

 private:
  std::mt19937 random_;
  Tensors weights_;
  std::size_t next_ = 0;
};

Tensor random_network(Layers& layers, Tensor x, unsigned seed, bool is_trained) {
  std::mt19937 random(seed);
  layers.restart();
  for (int depth = 0; depth < 4; ++depth) {
    const std::int64_t filters = is_trained ? 16 * between(random, 1, 5) : between(random, 12, 90);
    const std::int64_t window = std::array{1, 2, 3, 3, 3, 5}[between(random, 0, 5)],
                       dilation = between(random, 0, 5) == 0 ? 2 : 1;
    const bool is_depthwise = !is_trained && between(random, 0, 3) == 0;
    Tensor y = layers.convolved(x, is_depthwise ? x.size(1) : filters, window,
                                {.stride = between(random, 0, 3) == 0 ? 2 : 1,
                                 .dilation = dilation,
                                 .padding = window / 2 * dilation + between(random, 0, 4) / 4,
                                 .groups = is_depthwise ? x.size(1) : 1});
    if (between(random, 0, 1) == 0) y += layers.per_channel(y);
    if (between(random, 0, 1) == 0) y = layers.frozen_norm(y);
    if (between(random, 0, 2) == 0) y += layers.convolved(y, y.size(1), 3, {.padding = 1});
    // The others have no kinks, on whose two sides the gradients would differ.
    switch (between(random, is_trained ? 2 : 0, 5)) {
      case 0: y = relu(y); break;
      case 1: y = max_pool(clamp(y, -0.5, 0.7), 3, {.stride = 2, .padding = 1}); break;
      case 2: y = concat({tanh(y), slice(y, 1, 0, 12 + 4 * static_cast<int>(is_trained))}, 1); break;
      case 3: y = avg_pool(y - mean(y, -1, true) / 2, 3, {.stride = 1, .padding = 1}); break;
      default: break;
    }
    x = y;
  }
  return x;
}

TEST_CASE("random networks infer and train as the reference does") {
  std::mt19937 random(1);
  for (unsigned seed = 0; seed < 60; ++seed) {
    const int rank = seed % 5 == 0 ? 1 : seed % 5 == 1 ? 3 : 2;
    const Shape size = draw_options(random, rank, 2, std::array{90, 17, 4}[rank - 1]);
    const bool is_trained = seed % 2 == 0;
    const Tensor x = track(uniform(random, image_of(between(random, 1, 3), seed % 3 == 0 ? 3 : 16, size)));
    CAPTURE(seed, x.shape());
    Layers layers(seed);
    check_against_reference(
        [&] {
          const Tensor y = random_network(layers, x, seed, is_trained);
          Tensors wanted = layers.weights();
          std::erase_if(wanted, [](const Tensor& weight) { return weight.size(1) == 1; });
          wanted.push_back(x);
          return is_trained ? with_gradients(y + 1, wanted) : Tensors{y};
        },
        1e-4);
  }
}

TEST_CASE("a block's norms, residual and clamps take no pass over the image") {
  std::mt19937 random(2);
  const Tensor x = uniform(random, {1, 24, 30, 30});
  Layers layers(2);
  const auto build = [&] {
    layers.restart();
    const Tensor first = relu(layers.frozen_norm(layers.convolved(x, 24, 3, {.padding = 1})));
    Tensor y = clamp(layers.frozen_norm(layers.convolved(first, 96, 1)), 0, 6);
    y = clamp(layers.frozen_norm(layers.convolved(y, 96, 3, {.padding = 1, .groups = 96})), 0, 6);
    return Tensors{first + layers.frozen_norm(layers.convolved(y, 24, 1))};
  };
  check_against_reference(build);
  const ProfileScope profile;
  eval(build());
  int passes = 0;
  for (const Profile::Kernel& kernel : profile.report().kernels)
    passes += kernel.kind != "native" && kernel.bytes > x.numel() ? static_cast<int>(kernel.calls) : 0;
  CHECK(passes == 2);  // To the back, and to the front.
}

TEST_CASE("with the channels last, faint windows stay exact and what is not finite stays where it belongs") {
  std::mt19937 random(3);
  const Tensor noise = uniform(random, {2, 32, 24, 24}), first = uniform(random, {32, 32, 3, 3}),
               bias = uniform(random, {32, 1, 1});
  const Tensor is_corner = (unsqueeze(arange(24), 1) < 6) & (arange(24) < 6);
  const auto twice = [&](const Tensor& x, const Tensor& weight, double low) {
    return clamp(conv(conv(x, first, {.padding = 1}), weight, {.padding = 1}) + bias, low, 1e30);
  };
  const Tensor dark = twice(mask_fill(noise, is_corner, 0), first, -1e30);
  check_close(slice(slice(evaluated(dark), 2, 0, 4), 3, 0, 4), expand(bias, {2, 32, 4, 4}));
  for (const double bad : {HUGE_VAL, std::nan("")}) {
    check_against_reference([&] { return Tensors{is_nan(twice(mask_fill(noise, is_corner, bad), first, 0))}; });
  }
  check_against_reference([&] { return Tensors{twice(noise, first, NAN)}; });
  const Tensor x = track(noise),
               spoilt = mask_fill(first, equal(reshape(arange(first.numel()), first.shape()), 0), NAN);
  check_against_reference([&] {
    const Tensor y = conv(conv(x, spoilt, {.stride = 2}), first);
    return vjp(y, {x}, ones_like(y));
  });
}

TEST_CASE("a strided layer trains on a map that is one pixel wide") {
  std::mt19937 random(5);
  for (const Shape& shape : {Shape{8, 32, 1, 1}, Shape{2, 32, 50, 1}, Shape{3, 32, 1, 9}}) {
    const Tensor x = track(uniform(random, shape)), first = track(uniform(random, {32, 32, 1, 1}));
    for (const std::int64_t window : {1, 3}) {
      const Tensor second = track(uniform(random, {32, 32, window, window}));
      for (const std::int64_t down : {1, 2}) {
        check_against_reference([&] {
          return with_gradients(conv(conv(x, first), second, {.stride = {down, 2}, .padding = window / 2}),
                                {x, first, second});
        });
      }
    }
  }
}

TEST_CASE("a convolution's time goes to its own label, and not to its ending's") {
  Tensor y = ones({1, 32, 8, 8});
  for (int layer = 0; layer < 2; ++layer) {
    {
      const LabelScope label("layer");
      y = conv(y, ones({32, 32, 3, 3}));
    }
    y = relu(y);
  }
  const ProfileScope profile;
  eval({y});
  int convolutions = 0;
  for (const Profile::Kernel& kernel : profile.report().kernels)
    convolutions += kernel.kind == "native" && kernel.label == "layer" ? static_cast<int>(kernel.calls) : 0;
  CHECK(convolutions == 2);
}

TEST_CASE("max_pool between convolutions has its gradient") {
  std::mt19937 random(4);
  const Tensor x = track(round(uniform(random, {2, 16, 21, 19}, DType::f32, -3, 3)));
  const Tensor weight = track(round(uniform(random, {16, 16, 1, 1}, DType::f32, -2, 2)));
  check_against_reference([&] {
    return with_gradients(conv(max_pool(relu(conv(x, weight)), 3, {.stride = 2, .padding = 1}), weight), {x, weight});
  });
}

}  // namespace
}  // namespace weft::test

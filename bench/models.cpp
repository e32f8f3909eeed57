// Ordinary networks as a user would write them, with batch norm, attention and LSTM cells composed by hand.
// models.py has their twins, which use PyTorch's built-in layers.
#include <array>
#include <cmath>
#include <memory>

#include "bench/passes.hpp"

namespace weft::bench {
namespace {

using std::int64_t;

/// Hands out a model's weights in the order of their use, and makes them on the first pass.
class Weights {
 public:
  Tensor operator()(const Shape& shape, double offset = 0) {
    if (next_ == all_.size()) all_.emplace_back(shared_weight(shape, offset));
    const Parameter& parameter = all_[next_++];
    return is_trained_ ? Tensor(parameter) : parameter.value();
  }
  Weights& from_start(bool is_trained) {
    next_ = 0;
    is_trained_ = is_trained;
    return *this;
  }
  const Parameters& all() const { return all_; }

 private:
  Parameters all_;
  std::size_t next_ = 0;
  bool is_trained_ = true;
};

Tensor per_channel(const Tensor& values, const Tensor& image) {
  return reshape(values, image.rank() == 4 ? Shape{-1, 1, 1} : Shape{-1, 1, 1, 1});
}

Tensor linear(Weights& w, const Tensor& x, int64_t out) {
  const Tensor product = matmul(x, transpose(w({out, x.size(-1)})));
  return product + w(out);
}

Tensor convolved(Weights& w, const Tensor& x, int64_t out, int window, int stride = 1, int64_t groups = 1) {
  const int64_t in = x.size(1) / groups;
  const Shape shape = x.rank() == 4 ? Shape{out, in, window, window} : Shape{out, in, window, window, window};
  return conv(x, w(shape), {.stride = stride, .padding = window / 2, .groups = groups});
}

Tensor with_bias(Weights& w, const Tensor& x) { return x + per_channel(w(x.size(1)), x); }

Tensor batch_norm(Weights& w, const Tensor& x) {
  const Tensor centred = x - mean(x, {0, 2, 3}, true);
  const Tensor normal = centred / sqrt(mean(square(centred), {0, 2, 3}, true) + 1e-5);
  return with_bias(w, normal * per_channel(w(x.size(1), 1), x));
}

/// With the statistics that training left.
Tensor frozen_batch_norm(Weights& w, const Tensor& x) {
  const Tensor centred = x - per_channel(w(x.size(1)), x);
  const Tensor normal = centred / sqrt(per_channel(w(x.size(1), 1), x) + 1e-5);
  return with_bias(w, normal * per_channel(w(x.size(1), 1), x));
}

Tensor doubled(const Tensor& x, Mode mode) {
  const Shape size =
      x.rank() == 4 ? Shape{2 * x.size(2), 2 * x.size(3)} : Shape{2 * x.size(2), 2 * x.size(3), 2 * x.size(4)};
  return resize(x, size, {.mode = mode});
}

template <class Block>
Tensor u_shape(Tensor x, const std::vector<int64_t>& widths, Mode mode, const Block& block) {
  Tensors skips;
  for (const int64_t width : widths) skips.push_back(block(skips.empty() ? x : max_pool(skips.back(), 2), width));
  x = skips.back();
  for (std::size_t i = widths.size() - 1; i-- > 0;) x = block(concat({doubled(x, mode), skips[i]}, 1), widths[i]);
  return x;
}

Tensor unet(Weights& w, const Tensors& in) {
  const Tensor features = u_shape(in[0], {16, 32, 64, 128}, Mode::linear, [&](Tensor x, int64_t width) {
    for (int i = 0; i < 2; ++i) x = relu(batch_norm(w, convolved(w, x, width, 3)));
    return x;
  });
  return cross_entropy(with_bias(w, convolved(w, features, 4, 1)), in[1]);
}

Tensor unet_3d(Weights& w, const Tensors& in) {
  const Tensor features = u_shape(in[0], {8, 16, 32}, Mode::nearest, [&](Tensor x, int64_t width) {
    for (int i = 0; i < 2; ++i) x = leaky_relu(with_bias(w, convolved(w, x, width, 3)), 0.2);
    return x;
  });
  return mse_loss(with_bias(w, convolved(w, features, 3, 1)), in[1]);
}

using Norm = Tensor (*)(Weights&, const Tensor&);

Tensor residual_stages(Weights& w, Tensor x, const std::vector<int64_t>& widths, Norm norm) {
  for (const int64_t width : widths) {
    for (int block = 0; block < 2; ++block) {
      const int stride = x.size(1) == width ? 1 : 2;
      const Tensor inner = relu(norm(w, convolved(w, x, width, 3, stride)));
      const Tensor outer = norm(w, convolved(w, inner, width, 3));
      x = relu(outer + (stride == 1 ? x : norm(w, convolved(w, x, width, 1, stride))));
    }
  }
  return mean(x, {2, 3});
}

Tensor resnet18(Weights& w, const Tensors& in) {
  const Tensor stem = relu(frozen_batch_norm(w, convolved(w, in[0], 64, 7, 2)));
  const Tensor pooled = max_pool(stem, 3, {.stride = 2, .padding = 1});
  return linear(w, residual_stages(w, pooled, {64, 128, 256, 512}, frozen_batch_norm), 1000);
}

Tensor small_resnet(Weights& w, const Tensors& in) {
  const Tensor stem = relu(batch_norm(w, convolved(w, in[0], 16, 3)));
  return cross_entropy(linear(w, residual_stages(w, stem, {16, 32, 64}, batch_norm), 10), in[1]);
}

Tensor mobilenet(Weights& w, const Tensors& in) {
  struct Stage {
    int expansion, width, blocks, stride;
  };
  constexpr std::array<Stage, 7> stages = {
      {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}}};
  const auto activated = [&](const Tensor& x) { return clamp(frozen_batch_norm(w, x), 0, 6); };
  Tensor x = activated(convolved(w, in[0], 32, 3, 2));
  for (const auto& [expansion, width, blocks, stride] : stages) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t wide = x.size(1) * expansion;
      Tensor y = expansion == 1 ? x : activated(convolved(w, x, wide, 1));
      y = activated(convolved(w, y, wide, 3, block == 0 ? stride : 1, wide));
      y = frozen_batch_norm(w, convolved(w, y, width, 1));
      x = block == 0 ? y : x + y;
    }
  }
  return linear(w, mean(activated(convolved(w, x, 1280, 1)), {2, 3}), 1000);
}

Tensor gpt(Weights& w, const Tensors& in) {
  constexpr int64_t vocabulary = 512, width = 128, heads = 4, layers = 4;
  const int64_t batch = in[0].size(0), length = in[0].size(1);
  const auto normed = [&](const Tensor& x) {
    const Tensor scaled = layer_norm(x) * w(width, 1);
    return scaled + w(width);
  };
  const Tensor is_future = unsqueeze(arange(length), 1) < arange(length);
  Tensor x = reshape(index_select(w({vocabulary, width}), 0, flatten(in[0])), {batch, length, width});
  x += w({length, width});
  for (int layer = 0; layer < layers; ++layer) {
    const Tensor all = reshape(linear(w, normed(x), 3 * width), {batch, length, 3, heads, width / heads});
    const auto part = [&](int i) { return transpose(select(all, 2, i), 1, 2); };
    const Tensor scores = matmul(part(0), transpose(part(1))) / std::sqrt(width / heads);
    const Tensor attended = matmul(softmax(mask_fill(scores, is_future, -HUGE_VAL)), part(2));
    x += linear(w, reshape(transpose(attended, 1, 2), x.shape()), width);
    x += linear(w, gelu(linear(w, normed(x), 4 * width)), width);
  }
  return cross_entropy(reshape(linear(w, normed(x), vocabulary), {-1, vocabulary}), flatten(in[1]));
}

Tensor lstm(Weights& w, const Tensors& in) {
  constexpr int64_t width = 256;
  const Tensor from_input = w({4 * width, in[0].size(2)}), from_state = w({4 * width, width});
  const Tensor input_bias = w(4 * width), state_bias = w(4 * width);
  Tensor state = zeros({in[0].size(1), width}), cell = state;
  Tensors states;
  for (int64_t t = 0; t < in[0].size(0); ++t) {
    const Tensor gates = matmul(select(in[0], 0, t), transpose(from_input)) + input_bias +
                         matmul(state, transpose(from_state)) + state_bias;
    const auto gate = [&](int i) { return slice(gates, 1, i * width, (i + 1) * width); };
    cell = sigmoid(gate(1)) * cell + sigmoid(gate(0)) * tanh(gate(2));
    state = sigmoid(gate(3)) * tanh(cell);
    states.push_back(state);
  }
  return mse_loss(linear(w, stack(states), in[1].size(2)), in[1]);
}

/// in[1] is where each of the nine taps would lie without its offset: [9, H, W, 2].
Tensor deformable(Weights& w, const Tensors& in) {
  const int64_t batch = in[0].size(0), channels = in[0].size(1), height = in[0].size(2), width = in[0].size(3);
  Tensor x = in[0];
  for (int layer = 0; layer < 2; ++layer) {
    const Tensor offsets = reshape(with_bias(w, convolved(w, x, 18, 3)), {batch, 9, 2, height, width});
    const Tensor grid = reshape(in[1] + 0.05 * permute(offsets, {0, 1, 3, 4, 2}), {batch, 9 * height, width, 2});
    x = relu(with_bias(w, convolved(w, reshape(grid_sample(x, grid), {batch, -1, height, width}), channels, 1)));
  }
  return mse_loss(x, in[0]);
}

/// in[0] has the points along each ray, [rays, samples, 3].
Tensor nerf(Weights& w, const Tensors& in) {
  const int64_t samples = in[0].size(1);
  Tensors encoded = {in[0]};
  for (int octave = 0; octave < 6; ++octave) {
    encoded.push_back(sin(in[0] * (1 << octave)));
    encoded.push_back(cos(in[0] * (1 << octave)));
  }
  Tensor x = concat(encoded, 2);
  for (int layer = 0; layer < 4; ++layer) x = relu(linear(w, x, 64));
  x = linear(w, x, 4);
  const Tensor thickness = softplus(select(x, 2, 3)) * 0.1;
  const Tensor is_before = cast(unsqueeze(arange(samples), 1) < arange(samples), DType::f32);
  const Tensor share = exp(-matmul(thickness, is_before)) * (1 - exp(-thickness));
  return mse_loss(sum(unsqueeze(share, 2) * sigmoid(slice(x, 2, 0, 3)), {1}), in[1]);
}

/// The residual of Burgers' equation at points (x, t).
Tensor pinn(Weights& w, const Tensors& in) {
  const Tensor points = track(in[0]);
  Tensor x = points;
  for (int layer = 0; layer < 4; ++layer) x = tanh(linear(w, x, 64));
  const Tensor u = select(linear(w, x, 1), 1, 0), slopes = grad(sum(u), {points})[0];
  const Tensor along_x = select(slopes, 1, 0), curvature = select(grad(sum(along_x), {points})[0], 1, 0);
  return mean(square(select(slopes, 1, 1) + u * along_x - 0.01 * curvature));
}

/// Fits a picture to in[0] by colour, structure and edge-aware smoothness.
Tensor image_loss(Weights& w, const Tensors& in) {
  const Tensor a = sigmoid(100 * w(in[0].shape())), &b = in[0];
  const auto local = [](const Tensor& x) { return avg_pool(x, 3, {.stride = 1}); };
  const Tensor mean_a = local(a), mean_b = local(b);
  const Tensor spread = local(a * a) - mean_a * mean_a + local(b * b) - mean_b * mean_b;
  const Tensor similarity = (2 * mean_a * mean_b + 1e-4) * (2 * (local(a * b) - mean_a * mean_b) + 9e-4) /
                            ((mean_a * mean_a + mean_b * mean_b + 1e-4) * (spread + 9e-4));
  Tensor loss = mean(abs(pow(a, 2.2) - pow(b, 2.2))) + mean(clamp((1 - similarity) / 2, 0, 1));
  for (const int axis : {2, 3}) loss += mean(abs(diff(a, axis)) * exp(-mean(abs(diff(b, axis)), {1}, true)));
  return loss;
}

}  // namespace

Pass model_pass(const cases::Case& workload) {
  const std::map<std::string, Tensor (*)(Weights&, const Tensors&)> models = {{"unet", unet},
                                                                              {"unet_3d", unet_3d},
                                                                              {"resnet18", resnet18},
                                                                              {"small_resnet", small_resnet},
                                                                              {"mobilenet", mobilenet},
                                                                              {"gpt", gpt},
                                                                              {"lstm", lstm},
                                                                              {"deformable", deformable},
                                                                              {"nerf", nerf},
                                                                              {"pinn", pinn},
                                                                              {"image_loss", image_loss}};
  const Tensors in = workload.numbered("in");
  const bool is_trained = !workload.options.contains("inference");
  const auto weights = std::make_shared<Weights>();
  const auto run = [=, model = models.at(workload.name)] { return model(weights->from_start(is_trained), in); };
  run();
  if (is_trained) return adam_step(in, weights->all(), run);
  const auto held = [=] {
    Tensors all = in;
    for (const Parameter& parameter : weights->all()) all.push_back(parameter.value());
    return all;
  };
  const auto forward = [=] { return Tensors{run()}; };
  return {"forward", held, forward, forward};
}

}  // namespace weft::bench

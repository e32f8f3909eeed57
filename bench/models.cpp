// Ordinary networks as a user would write them. models.py has their twins, which use PyTorch's built-in layers.
#include <array>
#include <cmath>
#include <memory>

#include "bench/parts.hpp"
#include "bench/passes.hpp"

namespace weft::bench {
namespace {

using std::int64_t;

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

Tensor unet(Parts& w, const Tensors& in) {
  const Tensor features = u_shape(in[0], {16, 32, 64, 128}, Mode::linear, [&](Tensor x, int64_t width) {
    for (int i = 0; i < 2; ++i) x = relu(w.normed_conv(x, width, 3));
    return x;
  });
  return cross_entropy(w.conv_with_bias(features, 4, 1), in[1]);
}

Tensor unet_3d(Parts& w, const Tensors& in) {
  const Tensor features = u_shape(in[0], {8, 16, 32}, Mode::nearest, [&](Tensor x, int64_t width) {
    for (int i = 0; i < 2; ++i) x = leaky_relu(w.conv_with_bias(x, width, 3), 0.2);
    return x;
  });
  return mse_loss(w.conv_with_bias(features, 3, 1), in[1]);
}

Tensor residual_stages(Parts& w, Tensor x, const std::vector<int64_t>& widths) {
  for (const int64_t width : widths) {
    for (int block = 0; block < 2; ++block) {
      const int stride = x.size(1) == width ? 1 : 2;
      const Tensor inner = relu(w.normed_conv(x, width, 3, stride));
      const Tensor outer = w.normed_conv(inner, width, 3);
      x = relu(outer + (stride == 1 ? x : w.normed_conv(x, width, 1, stride)));
    }
  }
  return mean(x, {2, 3});
}

Tensor resnet18(Parts& w, const Tensors& in) {
  const Tensor stem = relu(w.normed_conv(in[0], 64, 7, 2));
  const Tensor pooled = max_pool(stem, 3, {.stride = 2, .padding = 1});
  return w.linear(residual_stages(w, pooled, {64, 128, 256, 512}), 1000);
}

Tensor small_resnet(Parts& w, const Tensors& in) {
  const Tensor stem = relu(w.normed_conv(in[0], 16, 3));
  return cross_entropy(w.linear(residual_stages(w, stem, {16, 32, 64}), 10), in[1]);
}

Tensor mobilenet(Parts& w, const Tensors& in) {
  struct Stage {
    int expansion, width, blocks, stride;
  };
  constexpr std::array<Stage, 7> stages = {
      {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}}};
  const auto activated = [](const Tensor& x) { return clamp(x, 0, 6); };
  Tensor x = activated(w.normed_conv(in[0], 32, 3, 2));
  for (const auto& [expansion, width, blocks, stride] : stages) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t wide = x.size(1) * expansion;
      Tensor y = expansion == 1 ? x : activated(w.normed_conv(x, wide, 1));
      y = activated(w.normed_conv(y, wide, 3, block == 0 ? stride : 1, wide));
      y = w.normed_conv(y, width, 1);
      x = block == 0 ? y : x + y;
    }
  }
  return w.linear(mean(activated(w.normed_conv(x, 1280, 1)), {2, 3}), 1000);
}

Tensor transformer(Parts& w, const Tensor& tokens, int64_t width, int64_t heads, int layers, bool is_causal) {
  constexpr int64_t vocabulary = 512;
  const int64_t batch = tokens.size(0), length = tokens.size(1);
  Tensor x = w.embedding(tokens, vocabulary, width);
  x += w({length, width});
  for (int layer = 0; layer < layers; ++layer) {
    const Tensor all = reshape(w.linear(w.layer_norm(x), 3 * width), {batch, length, 3, heads, width / heads});
    const auto part = [&](int i) { return transpose(select(all, 2, i), 1, 2); };
    x += w.linear(reshape(transpose(w.attention(part(0), part(1), part(2), is_causal), 1, 2), x.shape()), width);
    x += w.linear(gelu(w.linear(w.layer_norm(x), 4 * width)), width);
  }
  return reshape(w.linear(w.layer_norm(x), vocabulary), {-1, vocabulary});
}

Tensor gpt(Parts& w, const Tensors& in) {
  return cross_entropy(transformer(w, in[0], 128, 4, 4, true), flatten(in[1]));
}

Tensor encoder(Parts& w, const Tensors& in) { return transformer(w, in[0], 384, 12, 6, false); }

Tensor attention_alone(Parts& w, const Tensors& in) {
  const Tensor q = w(in[0].shape()), k = w(in[0].shape()), v = w(in[0].shape());
  return mse_loss(w.attention(in[0] + q, in[1] + k, in[2] + v, true), in[0]);
}

Tensor lstm(Parts& w, const Tensors& in) { return mse_loss(w.linear(w.lstm(in[0], 256), in[1].size(2)), in[1]); }

/// in[1] is where each of the nine taps would lie without its offset: [9, H, W, 2].
Tensor deformable(Parts& w, const Tensors& in) {
  const int64_t batch = in[0].size(0), channels = in[0].size(1), height = in[0].size(2), width = in[0].size(3);
  Tensor x = in[0];
  for (int layer = 0; layer < 2; ++layer) {
    const Tensor offsets = reshape(w.conv_with_bias(x, 18, 3), {batch, 9, 2, height, width});
    const Tensor grid = reshape(in[1] + 0.05 * permute(offsets, {0, 1, 3, 4, 2}), {batch, 9 * height, width, 2});
    x = relu(w.conv_with_bias(reshape(grid_sample(x, grid), {batch, -1, height, width}), channels, 1));
  }
  return mse_loss(x, in[0]);
}

/// in[0] has the points along each ray, [rays, samples, 3].
Tensor nerf(Parts& w, const Tensors& in) {
  const int64_t samples = in[0].size(1);
  Tensors encoded = {in[0]};
  for (int octave = 0; octave < 6; ++octave) {
    encoded.push_back(sin(in[0] * (1 << octave)));
    encoded.push_back(cos(in[0] * (1 << octave)));
  }
  Tensor x = concat(encoded, 2);
  for (int layer = 0; layer < 4; ++layer) x = relu(w.linear(x, 64));
  x = w.linear(x, 4);
  const Tensor thickness = softplus(select(x, 2, 3)) * 0.1;
  const Tensor is_before = cast(unsqueeze(arange(samples), 1) < arange(samples), DType::f32);
  const Tensor share = exp(-matmul(thickness, is_before)) * (1 - exp(-thickness));
  return mse_loss(sum(unsqueeze(share, 2) * sigmoid(slice(x, 2, 0, 3)), {1}), in[1]);
}

/// The residual of Burgers' equation at points (x, t).
Tensor pinn(Parts& w, const Tensors& in) {
  const Tensor points = track(in[0]);
  Tensor x = points;
  for (int layer = 0; layer < 4; ++layer) x = tanh(w.linear(x, 64));
  const Tensor u = select(w.linear(x, 1), 1, 0), slopes = grad(sum(u), {points})[0];
  const Tensor along_x = select(slopes, 1, 0), curvature = select(grad(sum(along_x), {points})[0], 1, 0);
  return mean(square(select(slopes, 1, 1) + u * along_x - 0.01 * curvature));
}

/// Fits a picture to in[0] by colour, structure and edge-aware smoothness.
Tensor image_loss(Parts& w, const Tensors& in) {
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

Pass model_pass(const cases::Case& workload, Form form) {
  const std::map<std::string, Tensor (*)(Parts&, const Tensors&)> models = {{"unet", unet},
                                                                            {"unet_3d", unet_3d},
                                                                            {"resnet18", resnet18},
                                                                            {"small_resnet", small_resnet},
                                                                            {"mobilenet", mobilenet},
                                                                            {"gpt", gpt},
                                                                            {"lstm", lstm},
                                                                            {"deformable", deformable},
                                                                            {"nerf", nerf},
                                                                            {"pinn", pinn},
                                                                            {"image_loss", image_loss},
                                                                            {"encoder", encoder},
                                                                            {"attention", attention_alone}};
  const Tensors in = workload.numbered("in");
  const bool is_trained = !workload.options.contains("inference");
  const auto parts = std::make_shared<Parts>(form != Form::fused, is_trained);
  const auto run = [=, model = models.at(workload.options.at("network"))] {
    const PrecisionScope precision(form == Form::bf16 ? Precision::bf16 : Precision::f32);
    std::optional<NoGradScope> untracked;
    if (!is_trained) untracked.emplace();
    return model(parts->from_start(), in);
  };
  run();
  if (is_trained) return adam_step(in, parts->weights(), run);
  const auto held = [=] {
    Tensors all = in;
    for (const Parameter& parameter : parts->weights()) all.push_back(parameter.value());
    return all;
  };
  const auto forward = [=] { return Tensors{run()}; };
  return {"forward", held, forward, forward};
}

}  // namespace weft::bench

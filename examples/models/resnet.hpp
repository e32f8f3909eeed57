// ResNet-18 (He et al., 2015), with the names that timm's and torchvision's checkpoints have.
#pragma once

#include <cstdint>

#include <weft/weft.hpp>

namespace example {

/// The BatchNorm that follows makes a bias needless.
inline weft::nn::Conv plain_conv(std::int64_t in, std::int64_t out, int window, int stride) {
  return {in, out, {window, window}, {.stride = stride, .padding = window / 2}, {.bias = false}};
}

struct ResidualBlock : weft::nn::Module {
  ResidualBlock(std::int64_t in, std::int64_t out, int stride)
      : conv1(add("conv1", plain_conv(in, out, 3, stride))),
        bn1(add("bn1", weft::nn::BatchNorm(out))),
        conv2(add("conv2", plain_conv(out, out, 3, 1))),
        bn2(add("bn2", weft::nn::BatchNorm(out))),
        downsample(add("downsample", weft::nn::Sequential())) {
    if (in == out && stride == 1) return;
    downsample.append(plain_conv(in, out, 1, stride));
    downsample.append(weft::nn::BatchNorm(out));
  }

  weft::Tensor operator()(const weft::Tensor& x) const { return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x)); }

  weft::nn::Conv conv1;
  weft::nn::BatchNorm bn1;
  weft::nn::Conv conv2;
  weft::nn::BatchNorm bn2;
  weft::nn::Sequential downsample;
};

struct ResNet18 : weft::nn::Module {
  using Sequential = weft::nn::Sequential;
  static Sequential stage(std::int64_t in, std::int64_t out, int stride) {
    return Sequential(ResidualBlock(in, out, stride), ResidualBlock(out, out, 1));
  }

  weft::nn::Conv conv1 = add("conv1", plain_conv(3, 64, 7, 2));
  weft::nn::BatchNorm bn1 = add("bn1", weft::nn::BatchNorm(64));
  Sequential layer1 = add("layer1", stage(64, 64, 1));
  Sequential layer2 = add("layer2", stage(64, 128, 2));
  Sequential layer3 = add("layer3", stage(128, 256, 2));
  Sequential layer4 = add("layer4", stage(256, 512, 2));
  weft::nn::Linear fc = add("fc", weft::nn::Linear(512, 1000));

  /// [N, 3, H, W] -> logits [N, 1000].
  weft::Tensor operator()(const weft::Tensor& x) const {
    const weft::Tensor stem = max_pool(relu(bn1(conv1(x))), 3, {.stride = 2, .padding = 1});
    return fc(flatten(adaptive_avg_pool(layer4(layer3(layer2(layer1(stem)))), 1), 1));
  }
};

}  // namespace example

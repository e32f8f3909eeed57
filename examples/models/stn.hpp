// A spatial transformer network for 28 x 28 pictures: one small network finds an affine transform that straightens
// the picture, and a second classifies the result. Only the class is given; the transform is learnt on the way.
#pragma once

#include <weft/weft.hpp>

namespace example {

struct SpatialTransformer : weft::nn::Module {
  using Tensor = weft::Tensor;
  using Conv = weft::nn::Conv;
  using Linear = weft::nn::Linear;

  // The names are those of two nn.Sequential in PyTorch, whose pools and activations take up the other numbers.
  Conv locate_conv1 = add("locate.0", Conv(1, 8, {7, 7}));
  Conv locate_conv2 = add("locate.3", Conv(8, 10, {5, 5}));
  Linear locate_hidden = add("locate.7", Linear(90, 32));
  Linear locate_head = add("locate.9", Linear(32, 6));
  Conv classify_conv1 = add("classify.0", Conv(1, 10, {5, 5}));
  Conv classify_conv2 = add("classify.3", Conv(10, 20, {5, 5}));
  Linear classify_hidden = add("classify.7", Linear(320, 50));
  Linear classify_head = add("classify.9", Linear(50, 10));
  Tensor identity = weft::tensor({1, 0, 0, 0, 1, 0}, {2, 3});

  /// Zeroes the last locating layer, so that training starts from the identity transform.
  void start_at_identity() {
    locate_head.weight.assign(weft::zeros(locate_head.weight.shape()));
    locate_head.bias.assign(weft::zeros(locate_head.bias.shape()));
  }

  /// [N, 1, 28, 28] -> the same shape.
  Tensor straighten(const Tensor& images) const {
    const Tensor features = flatten(shrink(locate_conv2(shrink(locate_conv1(images)))), 1);
    const Tensor theta = reshape(locate_head(relu(locate_hidden(features))), {-1, 2, 3}) + identity;
    return affine_sample(images, theta, {28, 28});
  }

  /// [N, 1, 28, 28] -> logits [N, 10].
  Tensor classify(const Tensor& images) const {
    const Tensor features = flatten(shrink(classify_conv2(shrink(classify_conv1(images)))), 1);
    return classify_head(relu(classify_hidden(features)));
  }

  Tensor operator()(const Tensor& images) const { return classify(straighten(images)); }

 private:
  static Tensor shrink(const Tensor& x) { return relu(max_pool(x, 2)); }
};

}  // namespace example

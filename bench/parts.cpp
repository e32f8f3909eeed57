#include "bench/parts.hpp"

#include <cmath>

#include "bench/passes.hpp"

namespace weft::bench {

using std::int64_t;

Parts& Parts::from_start() {
  next_ = 0;
  return *this;
}

template <class Make>
auto& Parts::next(const Make& make) {
  if (next_ == parts_.size()) parts_.emplace_back(make());
  return std::any_cast<decltype(make())&>(parts_[next_++]);
}

template <class Layer, class... Arguments>
Layer& Parts::layer(const Arguments&... arguments) {
  return next([&] {
    Layer made(arguments...);
    made.set_training(is_trained_);
    for (const Parameter& weight : with_shared_weights(made.parameters())) weights_.push_back(weight);
    if constexpr (std::is_same_v<Layer, nn::BatchNorm> || std::is_same_v<Layer, nn::LayerNorm>)
      made.weight.assign(shared_weight(made.weight.shape(), 1));
    if constexpr (std::is_same_v<Layer, nn::BatchNorm>) {
      made.running_mean.assign(shared_weight(made.weight.shape()));
      made.running_var.assign(shared_weight(made.weight.shape(), 1));
    }
    return made;
  });
}

Tensor Parts::operator()(const Shape& shape, double offset) {
  const Parameter& weight = next([&] { return weights_.emplace_back(shared_weight(shape, offset)); });
  return is_trained_ ? Tensor(weight) : weight.value();
}

Tensor Parts::per_channel(const Tensor& image, double offset) {
  return reshape((*this)(image.size(1), offset), image.rank() == 4 ? Shape{-1, 1, 1} : Shape{-1, 1, 1, 1});
}

Tensor Parts::linear(const Tensor& x, int64_t out) {
  if (uses_layers_) return layer<nn::Linear>(x.size(-1), out)(x);
  const Tensor product = matmul(x, transpose((*this)({out, x.size(-1)})));
  return product + (*this)(out);
}

Tensor Parts::convolved(const Tensor& x, int64_t out, int window, ConvOptions options, bool has_bias) {
  options.padding = window / 2;
  std::vector<int64_t> sizes(x.rank() - 2, window);
  if (uses_layers_) return layer<nn::Conv>(x.size(1), out, Shape(sizes), options, nn::LayerOptions{has_bias})(x);
  sizes.insert(sizes.begin(), {out, x.size(1) / options.groups});
  const Tensor response = conv(x, (*this)(sizes), options);
  return has_bias ? response + per_channel(response) : response;
}

Tensor Parts::conv_with_bias(const Tensor& x, int64_t out, int window) { return convolved(x, out, window, {}, true); }

Tensor Parts::normed_conv(const Tensor& x, int64_t out, int window, int stride, int64_t groups) {
  const Tensor y = convolved(x, out, window, {.stride = stride, .groups = groups}, false);
  if (uses_layers_) return layer<nn::BatchNorm>(out)(y);
  const Tensor centred = y - (is_trained_ ? mean(y, {0, 2, 3}, true) : per_channel(y));
  const Tensor variance = is_trained_ ? mean(square(centred), {0, 2, 3}, true) : per_channel(y, 1);
  const Tensor scaled = centred / sqrt(variance + 1e-5) * per_channel(y, 1);
  return scaled + per_channel(y);
}

Tensor Parts::layer_norm(const Tensor& x) {
  if (uses_layers_) return layer<nn::LayerNorm>(x.size(-1))(x);
  const Tensor scaled = weft::layer_norm(x) * (*this)(x.size(-1), 1);
  return scaled + (*this)(x.size(-1));
}

Tensor Parts::embedding(const Tensor& tokens, int64_t count, int64_t width) {
  if (uses_layers_) return layer<nn::Embedding>(count, width)(tokens);
  return reshape(index_select((*this)({count, width}), 0, flatten(tokens)), {tokens.size(0), tokens.size(1), width});
}

Tensor Parts::attention(const Tensor& q, const Tensor& k, const Tensor& v, bool is_causal) const {
  if (uses_layers_) return weft::attention(q, k, v, {.causal = is_causal});
  const Tensor scores = matmul(q, transpose(k)) / std::sqrt(q.size(-1));
  const Tensor is_future = unsqueeze(arange(q.size(-2)), 1) < arange(k.size(-2));
  return matmul(softmax(is_causal ? mask_fill(scores, is_future, -HUGE_VAL) : scores), v);
}

Tensor Parts::lstm(const Tensor& x, int64_t width) {
  if (uses_layers_) return layer<nn::LSTM>(x.size(2), width)(x).output;
  Parts& weight = *this;
  const Tensor from_input = weight({4 * width, x.size(2)}), from_state = weight({4 * width, width});
  const Tensor input_bias = weight(4 * width), state_bias = weight(4 * width);
  Tensor state = zeros({x.size(1), width}), cell = state;
  Tensors states;
  for (int64_t t = 0; t < x.size(0); ++t) {
    const Tensor gates =
        matmul(select(x, 0, t), transpose(from_input)) + input_bias + matmul(state, transpose(from_state)) + state_bias;
    const auto gate = [&](int i) { return slice(gates, 1, i * width, (i + 1) * width); };
    cell = sigmoid(gate(1)) * cell + sigmoid(gate(0)) * tanh(gate(2));
    state = sigmoid(gate(3)) * tanh(cell);
    states.push_back(state);
  }
  return stack(states);
}

}  // namespace weft::bench

// What the models are made of, in two forms: composed by hand from simple ops, or as weft's own layers.
#pragma once

#include <any>
#include <vector>

#include <weft/weft.hpp>

namespace weft::bench {

/// Each call is the next part of a model. The first pass makes the weights, and later ones find them in that order.
class Parts {
 public:
  Parts(bool uses_layers, bool is_trained) : uses_layers_(uses_layers), is_trained_(is_trained) {}

  Parts& from_start();
  const Parameters& weights() const { return weights_; }

  /// A bare weight, of noise around `offset`.
  Tensor operator()(const Shape& shape, double offset = 0);
  Tensor linear(const Tensor& x, std::int64_t out);
  Tensor conv_with_bias(const Tensor& x, std::int64_t out, int window);
  /// With batch norm, which in inference uses the statistics that training left.
  Tensor normed_conv(const Tensor& x, std::int64_t out, int window, int stride = 1, std::int64_t groups = 1);
  Tensor layer_norm(const Tensor& x);
  Tensor embedding(const Tensor& tokens, std::int64_t count, std::int64_t width);
  Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, bool is_causal) const;
  Tensor lstm(const Tensor& x, std::int64_t width);

 private:
  template <class Make>
  auto& next(const Make& make);
  template <class Layer, class... Arguments>
  Layer& layer(const Arguments&... arguments);
  Tensor convolved(const Tensor& x, std::int64_t out, int window, ConvOptions options, bool has_bias);
  Tensor per_channel(const Tensor& image, double offset = 0);

  bool uses_layers_, is_trained_;
  std::vector<std::any> parts_;
  std::size_t next_ = 0;
  Parameters weights_;
};

}  // namespace weft::bench

// What several layers share.
#pragma once

#include <weft/nn.hpp>

#include "ops/primitives.hpp"

namespace weft::detail {

/// A layer's OpScope, which gives its ops the layer's dotted name too. With a null `op` they keep their own names.
class LayerScope {
 public:
  LayerScope(const char* op, const nn::Module& layer);
  LayerScope(const LayerScope&) = delete;
  LayerScope& operator=(const LayerScope&) = delete;
  ~LayerScope() { current_origin.module = outer_; }

 private:
  const char* outer_;
  OpScope op_;
};

/// Throws unless the shape is valid and the dtype floating.
TensorType parameter_type(std::string_view op, const Shape& shape, DType dtype);
/// Uniform within `bound`.
Parameter drawn(const TensorType& type, double bound);
/// PyTorch's default bound for weights and biases alike: 1 / sqrt(inputs to each output).
double default_bound(const Shape& weight);

/// Stands for a weight or bias that an option turned off.
Parameter left_out();
inline bool is_left_out(const Tensor& parameter) { return parameter.shape() == Shape(0); }

/// Throws unless x has that many on its last axis.
const TensorType& features_type(std::string_view op, const Tensor& x, std::int64_t features);
/// x times the transposed weight, plus the bias unless that is left out.
Tensor linear_map(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias);
/// [C] -> [1, C, 1, ...], of that rank.
Tensor per_channel(const Tensor& values, int rank);

}  // namespace weft::detail

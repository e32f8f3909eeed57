// The gradient of every primitive.
#pragma once

#include "core/graph/node.hpp"

namespace weft::detail {

/// Adds what `cotangent` of `output` contributes to input number `input`, to that input's `running` gradient.
/// A tensor that holds nothing stands for "no gradient", in `running` and in the result.
Tensor pull_back(const Tensor& output, int input, const Tensor& cotangent, const Tensor& running);

/// vjp for several outputs at once, whose cotangents have their types. An output may also be an input.
Tensors pull_back_all(std::span<const Tensor> outputs, std::span<const Tensor> cotangents, const Tensors& inputs);

/// The zeros that grad gives for an input which no gradient reaches.
Tensor absent_gradient(const TensorType& type);
bool is_absent(const Tensor& gradient);

/// The sum of two gradients, either of which may be absent.
Tensor add_gradients(const Tensor& a, const Tensor& b);

}  // namespace weft::detail

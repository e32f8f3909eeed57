// What modules, layers and optimisers need of a Buffer beyond its public face.
#pragma once

#include <weft/module.hpp>

#include "core/graph/node.hpp"

namespace weft::detail {

struct BufferAccess {
  /// The same for every copy.
  static const void* identity(const nn::Buffer& buffer) { return buffer.slot_.get(); }
  /// Once `statistic` is evaluated, moves a floating buffer towards it by `momentum`, or adds 1 to an i64 one.
  /// The statistic is a kept leaf that the layer's result lists as an input, so the plan that computes the one stores
  /// the other. If that plan throws, the buffer stays as it is.
  static void follow(const nn::Buffer& buffer, const Tensor& statistic, double momentum);
};

/// The statistics of the forward pass that led to some evaluated tensors.
Tensors statistics_behind(const Tensors& results);

}  // namespace weft::detail

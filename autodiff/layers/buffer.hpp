// What modules and layers need of a Buffer beyond its public face.
#pragma once

#include <weft/module.hpp>

namespace weft::detail {

struct BufferAccess {
  /// The same for every copy.
  static const void* identity(const nn::Buffer& buffer) { return buffer.slot_.get(); }
  /// Assigns `next`, which is made from the buffer's value and has its type, as a kept leaf, and returns that. A
  /// layer's result lists it as an input, so the plan that computes the one stores the other. If that plan throws, the
  /// update is undone.
  static Tensor update(const nn::Buffer& buffer, const Tensor& next);
};

}  // namespace weft::detail

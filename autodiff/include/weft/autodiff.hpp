/// @file
/// The tape, gradients, and ops of your own.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <weft/tensor.hpp>

namespace weft {

/// The same value as a new leaf: what is computed from it goes on the tape. Floating tensors only.
Tensor track(const Tensor& x);
/// The same value, off the tape.
Tensor detach(const Tensor& x);

/// Gradients of one number, as lazy tensors on the tape, so they can be differentiated again.
/// `inputs` are tracked leaves or intermediates; one that the number does not depend on gets zeros.
Tensors grad(const Tensor& scalar, const Tensors& inputs);
/// The gradients of sum(output * cotangent), the cotangent held fixed.
Tensors vjp(const Tensor& output, const Tensors& inputs, const Tensor& cotangent);
/// The derivative of f at `inputs` in the direction of `tangents`.
Tensor jvp(const Function& f, const Tensors& inputs, const Tensors& tangents);

/// A user's own op with both forms. Tensors that `composed` captures become extra inputs; capturing a
/// tracked one throws if `kernel` or `backward` is set.
struct OpDefinition {
  std::string name;   ///< For errors, explain and to_dot.
  Function composed;  ///< Gives the meaning, the shape, the dtype and, by default, every derivative.
  /// The fused form: writes the row-major result, on the host.
  std::function<void(const Tensors& evaluated_inputs, std::span<std::byte> output)> kernel = {};
  /// One gradient for each input, or an empty Tensor for none. Not used under Impl::composed.
  std::function<Tensors(const Tensors& inputs, const Tensor& cotangent)> backward = {};
};

/// An OpDefinition that can be called, on equal terms with grid_sample.
class CustomOp {
 public:
  /// Throws if there is no `composed`.
  explicit CustomOp(OpDefinition definition);
  /// Applies the op lazily.
  Tensor operator()(const Tensors& inputs, Impl impl = Impl::automatic) const;

 private:
  std::shared_ptr<const OpDefinition> definition_;
};

}  // namespace weft

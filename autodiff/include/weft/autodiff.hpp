/// @file
/// The tape, gradients, and ops of your own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <weft/kernel.hpp>
#include <weft/tensor.hpp>

namespace weft {

namespace detail {
struct UserOp;
struct CustomOpAccess;
}  // namespace detail

/// The same value as a new leaf: what is computed from it goes on the tape. Floating tensors only.
Tensor track(const Tensor& x);
/// The same value, off the tape.
Tensor detach(const Tensor& x);

/// Until the scope ends, the ops that this thread calls stay off the tape. Use it for inference.
class NoGradScope {
 public:
  /// With `false`, they go on the tape again.
  [[nodiscard]] explicit NoGradScope(bool is_on = true);
  /// Restores the choice from before.
  ~NoGradScope();
  NoGradScope(const NoGradScope&) = delete;
  NoGradScope& operator=(const NoGradScope&) = delete;

 private:
  bool was_on_;
};

/// Gradients of one number, as lazy tensors on the tape, so they can be differentiated again.
/// `inputs` are tracked leaves or intermediates; one that the number does not depend on gets zeros.
/// Throws if the number depends on an earlier value of a Parameter that is among the inputs.
Tensors grad(const Tensor& scalar, const Tensors& inputs);
/// The gradient for one tensor. A template, so that grad(y, {x}) still gives a list.
template <std::same_as<Tensor> T>
Tensor grad(const Tensor& scalar, const T& input) {
  return grad(scalar, Tensors{input})[0];
}
/// The gradients of sum(output * cotangent), the cotangent held fixed.
Tensors vjp(const Tensor& output, const Tensors& inputs, const Tensor& cotangent);
/// The derivative of f at `inputs` in the direction of `tangents`.
Tensor jvp(const Function& f, const Tensors& inputs, const Tensors& tangents);

/// A user's own op with both forms. Tensors that `composed` captures become extra inputs; capturing a
/// tracked one throws if the op has a kernel or a `backward`.
struct OpDefinition {
  std::string name;        ///< For errors, explain, to_dot and profiles.
  Function composed = {};  ///< Gives the meaning, the shape, the dtype and, by default, every derivative.
  /// One gradient for each input, or an empty Tensor for none, written with ops. Not used under Impl::composed.
  std::function<Tensors(const Tensors& inputs, const Tensor& cotangent)> backward = {};
  /// In place of `composed`, for an op with several results.
  std::function<Tensors(const Tensors& inputs)> composed_results = {};
  /// The composed form of what forward_kernel saves for backward_kernel.
  std::function<Tensors(const Tensors& inputs)> saved = {};
  /// The fused form, on the host.
  std::function<void(const ForwardArguments& arguments)> forward_kernel = {};
  /// The fused form of the first derivatives, in place of `backward`. Higher ones come from `composed`.
  std::function<void(const BackwardArguments& arguments)> backward_kernel = {};
  /// The kernels run only if all floating inputs have the same one of these; else the op is composed. Empty: always.
  std::vector<DType> dtypes = {};
  /// Whether backward_kernel reads the op's results, as it does saved values.
  bool saves_outputs = false;
  /// A promise that the composition depends on its inputs alone, and reads only their shapes and dtypes.
  /// It is then traced when shapes are new, and not at every call.
  bool captures_nothing = false;
};

/// An OpDefinition that can be called, on equal terms with grid_sample. Copies are cheap.
class CustomOp {
 public:
  /// Throws if there is no composed form, or if the parts do not fit together.
  explicit CustomOp(OpDefinition definition);
  /// Applies an op of one result, lazily.
  Tensor operator()(const Tensors& inputs, Impl impl = Impl::automatic) const;
  /// Applies an op of any number of results. Those that are evaluated together take one launch.
  Tensors results(const Tensors& inputs, Impl impl = Impl::automatic) const;

 private:
  friend struct detail::CustomOpAccess;
  std::shared_ptr<const detail::UserOp> op_;
};

}  // namespace weft

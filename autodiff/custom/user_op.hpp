// A CustomOp behind its handle, and the definitions of its calls.
#pragma once

#include <memory>
#include <optional>

#include <weft/autodiff.hpp>

#include "core/graph/body.hpp"
#include "core/graph/custom_definition.hpp"
#include "core/graph/node.hpp"

namespace weft::detail {

using TensorTypes = std::vector<TensorType>;

/// The types of one call.
struct Signature {
  TensorTypes inputs;
  TensorTypes outputs;  ///< The results, and then the saved values.
  int results;
  /// Of a traced call with a backward kernel, for its derivatives: what it captured may have changed by then.
  std::optional<Closure> composition = {};
};

struct UserOp {
  explicit UserOp(OpDefinition definition);

  /// Whether its kernels may be given these inputs.
  bool takes(const Tensors& inputs) const;
  /// The composed results, each of which holds a value.
  Tensors results_of(const Tensors& inputs) const;
  /// Appends the composed saved values to `outputs`.
  void add_saved(const Tensors& inputs, Tensors& outputs) const;

  const OpDefinition user;
  const char* const name;
  /// Tells ops that capture nothing apart in the keys of plans, which outlive them.
  const std::uint64_t serial;
  /// Of such an op's last calls. Guarded by Lock::shapes.
  mutable std::vector<std::shared_ptr<const Signature>> signatures;
};

/// See KernelArguments::dtype.
DType leading_dtype(const Tensors& inputs);

struct CustomOpAccess {
  static const UserOp& op(const CustomOp& handle);
};

/// Which of the user's code, besides the composition, a call may run.
struct Uses {
  bool kernels, backward;
};

/// The call's results. `traces` has one for each output, unless the op captures nothing.
Tensors apply_user_op(std::shared_ptr<const UserOp> op, std::shared_ptr<const Signature> signature, Uses uses,
                      Tensors inputs, const Tensors& traces, Impl impl);

}  // namespace weft::detail

// What check_op tries on one set of inputs.
#pragma once

#include <weft/check_op.hpp>

#include "autodiff/checks/verdict.hpp"

namespace weft::detail {

struct Finding {
  OpFault fault;
  std::string message;
  Tensors inputs;
};
using MaybeFinding = std::optional<Finding>;

class Trials {
 public:
  Trials(const CustomOp& op, const CheckOpOptions& options) : op_(op), options_(options) {}

  /// The composition's outcome. Throws if it refuses the inputs.
  Outcome composed(const Tensors& inputs) const;

  // Each is for inputs that the composition takes.
  /// Results and gradients against the composition's, with memory guarded.
  MaybeFinding values(const Tensors& inputs) const;
  /// The same with each gradient wanted alone.
  MaybeFinding lone_gradients(const Tensors& inputs) const;
  /// The same with NaN or an infinity in one element at a time.
  MaybeFinding non_finite(const Tensors& inputs) const;
  MaybeFinding threads(const Tensors& inputs) const;
  MaybeFinding finite_differences(const Tensors& inputs) const;

 private:
  MultiFunction form(Impl impl) const;
  /// `excuse` may replace those of the kernels' values that are not to be judged.
  MaybeFinding against(const Outcome& composed, const Tensors& inputs, std::optional<std::size_t> only = {},
                       const std::function<void(Outcome&)>& excuse = {}) const;
  MaybeFinding saved_values(const Tensors& inputs) const;

  const CustomOp& op_;
  const CheckOpOptions& options_;
};

}  // namespace weft::detail

// An op that brings its own kernel or gradient: a CustomOp, a derivative of one, a checkpoint, a scan or a
// factorisation.
//
// It may have several results. Each is a Call node with the same inputs, and the planner gives them one launch. If the
// op is traced, its inputs end in a trace for each result, which is then the decomposition. A trace is part of the
// graph and of the plan's key, with whatever it captured; where the kernel runs, the planner drops it as dead code.
#pragma once

#include <span>
#include <vector>

#include "core/graph/primitive.hpp"

namespace weft::detail {

/// Where a kernel writes each result. One that nothing reads has no address.
using KernelOutputs = std::span<const std::span<std::byte>>;

class CustomDefinition : public Definition {
 public:
  CustomDefinition(int results, bool is_traced) : results_(results), is_traced_(is_traced) {}

  int result_count() const { return results_; }
  int trace_count() const { return is_traced_ ? results_ : 0; }
  /// The op's own, of a Call's inputs.
  template <class Inputs>
  auto without_traces(const Inputs& inputs) const {
    return std::span(inputs).first(inputs.size() - trace_count());
  }
  /// The same for all results of one call, also once vmap has wrapped each.
  virtual const void* application() const { return this; }

  const CustomDefinition* as_custom() const final { return this; }
  Tensor decompose(const Tensors& inputs) const final { return decompose_result(inputs, 0); }
  Tensor decompose_result(const Tensors& inputs, int result) const final {
    return is_traced_ ? inputs[inputs.size() - results_ + result] : compose(inputs)[result];
  }
  /// Every result, from other ops. The planner asks only if there are no traces.
  virtual Tensors compose(const Tensors& inputs) const = 0;

  virtual bool has_kernel() const { return false; }
  /// For an op of one result that captures nothing and has no composition: its plan holds it, and always runs its
  /// kernel.
  virtual bool is_host_only() const { return false; }
  /// On the host, with evaluated inputs and without the traces.
  virtual void run_kernel(const Tensors& /*inputs*/, KernelOutputs /*outputs*/) const {}

  /// If not, it is traced, and each result's cotangent goes to its trace.
  virtual bool has_backward() const = 0;
  /// A gradient or nothing for each input of `call`, from a cotangent or nothing for each result.
  virtual Tensors backward(const prim::Call& call, const Tensors& inputs, const Tensors& cotangents,
                           const std::vector<bool>& is_wanted) const = 0;

 private:
  int results_;
  bool is_traced_;
};

inline const CustomDefinition* custom_of(const Primitive& op) {
  const auto* call = std::get_if<prim::Call>(&op);
  return call != nullptr ? call->definition->as_custom() : nullptr;
}

inline bool runs_on_host_only(const Primitive& op) {
  const CustomDefinition* custom = custom_of(op);
  return custom != nullptr && custom->is_host_only();
}

}  // namespace weft::detail

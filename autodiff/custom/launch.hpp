// Running a user's kernels, and what the checks change about that.
#pragma once

#include <functional>
#include <utility>

#include "autodiff/custom/user_op.hpp"

namespace weft::detail {

void run_forward_kernel(const UserOp& op, const Signature& signature, const Tensors& inputs, KernelOutputs outputs);
/// `reads` are the inputs, a cotangent for each floating result, the saved values, and the results if it saves those.
/// `gradients` has an entry for each input.
void run_backward_kernel(const UserOp& op, const Signature& signature, const Tensors& reads, KernelOutputs gradients);

/// One launch, which a guard may repeat on other memory.
struct KernelLaunch {
  struct Output {
    std::string name;  ///< Such as "gradient 1".
    TensorType type;
  };
  const char* kernel;  ///< "forward" or "backward".
  const Tensors& reads;
  KernelOutputs writes;
  std::vector<Output> outputs;
  std::function<void(const Tensors& reads, KernelOutputs writes)> run;
};

/// Holds for the CustomOps that this thread calls and evaluates while it lives.
struct Scrutiny {
  Scrutiny() = default;
  Scrutiny(const Scrutiny&) = delete;
  Scrutiny& operator=(const Scrutiny&) = delete;
  ~Scrutiny() { current = outer; }

  /// Which kernels give way to their compositions, even under Impl::fused.
  enum class Skips : std::uint8_t { none, those_that_lack_the_dtype, also_those_that_state_none, all };
  Skips skips = Skips::none;
  /// What has happened under `skips`.
  bool has_skipped_kernel = false, has_run_unstated_kernel = false;
  /// Called in place of each launch.
  void (*guard)(const KernelLaunch& launch) = nullptr;

  static inline constinit thread_local Scrutiny* current = nullptr;
  Scrutiny* const outer = std::exchange(current, this);
};

}  // namespace weft::detail

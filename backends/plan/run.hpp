// Running a plan's kernels: once for an evaluation, or once for each turn of a scan.
#pragma once

#include "backends/plan/plan.hpp"

namespace weft::plan {

class Run {
 public:
  /// With notes, it times each kernel.
  Run(const Plan& plan, const Supplies& supplies, const Device& device, const KernelNotes* notes);

  /// Gives its outputs their buffers where they have none, and releases what it was the last to read.
  void launch(const Dispatch& dispatch);
  /// An empty value has no kernel, and gets its buffer here.
  const BufferPtr& buffer_in(int slot);

  List<BufferPtr> slots;
  /// If not empty: the slots whose buffers are neither released nor taken over, and so last into the next turn.
  std::vector<bool> is_lasting;

 private:
  bool lasts(int slot) const { return !is_lasting.empty() && is_lasting[slot]; }
  const BufferPtr& output_in(int slot);
  void launch_prepared(const Dispatch& dispatch);
  void launch_user_kernel(const UserKernel& kernel, const KernelSlots& bound);
  void launch_scan(const ScanKernel& kernel, const KernelSlots& bound);

  const Plan& plan_;
  const Supplies& supplies_;
  const Device& device_;
  const KernelNotes* notes_;
  List<Buffer*> buffers_;
  List<Word> arguments_;
};

/// Runs every turn, and writes each of the call's `results` to its output.
void run_scan(const detail::Scan& scan, std::span<const int> results, std::span<const BufferPtr> inputs,
              std::span<const BufferPtr> outputs, const Device& device);

}  // namespace weft::plan

#include "backends/plan/plan.hpp"
#include "core/log.hpp"

namespace weft::plan {
namespace {

class Run {
 public:
  Run(const Plan& plan, const Supplies& supplies, const Device& device)
      : plan_(plan), supplies_(supplies), device_(device) {
    slots_.reserve(plan.slot_bytes.size());
    slots_.assign(supplies.buffers.begin(), supplies.buffers.end());
    slots_.insert(slots_.end(), plan.tables.begin(), plan.tables.end());
    slots_.resize(plan.slot_bytes.size());
  }

  void launch_all(const KernelNotes* notes) {
    for (const int slot : plan_.sent) device_.send(*slots_[slot]);
    for (const Dispatch& dispatch : plan_.dispatches) {
      detail::Timer timer;
      if (notes != nullptr) timer.start(detail::Phase::kernel, &(*notes)[&dispatch - plan_.dispatches.data()]);
      if (!dispatch.description.empty()) detail::log_debug("launch " + dispatch.description);
      if (dispatch.user_kernel) {
        launch_user_kernel(dispatch);
      } else {
        launch(dispatch);
      }
      if (notes != nullptr) device_.finish();
      counters.kernels.fetch_add(1, std::memory_order_relaxed);
      if (dispatch.is_native) counters.native_kernels.fetch_add(1, std::memory_order_relaxed);
      for (const int slot : dispatch.slots.released) slots_[slot].reset();
    }
    for (const int slot : plan_.brought_back) device_.bring_back(*slots_[slot]);
  }

  std::vector<BufferPtr> results() {
    std::vector<BufferPtr> buffers;
    buffers.reserve(plan_.outputs.size());
    for (const int slot : plan_.outputs) buffers.push_back(allocated(slot, nullptr));
    return buffers;
  }

 private:
  // An update in place finds its buffer there already. An empty result has no kernel, and gets one at the end.
  const BufferPtr& allocated(int slot, const Device* device) {
    BufferPtr& buffer = slots_[slot];
    const std::int64_t bytes = plan_.slot_bytes[slot];
    if (!buffer) buffer = device != nullptr ? device->allocate(bytes) : std::make_shared<Buffer>(bytes);
    return buffer;
  }

  void launch(const Dispatch& dispatch) {
    buffers_.clear();
    arguments_.clear();
    for (const auto& [output, input] : dispatch.slots.overwrites) {
      if (slots_[input].use_count() == 1) slots_[output] = slots_[input];
    }
    for (const int slot : dispatch.slots.inputs) buffers_.push_back(slot < 0 ? nullptr : slots_[slot].get());
    for (const int slot : dispatch.slots.outputs) buffers_.push_back(allocated(slot, &device_).get());
    for (const int argument : dispatch.arguments) arguments_.push_back(supplies_.arguments[argument]);
    const std::span bound(buffers_);
    dispatch.launch->run(
        {bound.first(dispatch.slots.inputs.size()), bound.last(dispatch.slots.outputs.size()), arguments_});
  }

  void launch_user_kernel(const Dispatch& dispatch) {
    Tensors inputs;
    for (std::size_t i = 0; i < dispatch.slots.inputs.size(); ++i) {
      inputs.push_back(detail::make_input(dispatch.user_kernel->inputs[i], slots_[dispatch.slots.inputs[i]]));
    }
    const detail::CustomDefinition& op = *supplies_.user_ops[dispatch.user_kernel->binding];
    std::vector<std::span<std::byte>> outputs(op.result_count());
    for (std::size_t i = 0; i < dispatch.slots.outputs.size(); ++i) {
      Buffer& output = *allocated(dispatch.slots.outputs[i], nullptr);
      outputs[dispatch.user_kernel->results[i]] = {output.as<std::byte>(), static_cast<std::size_t>(output.bytes())};
    }
    const detail::OriginScope scope({});  // The ops that a kernel calls are the program's again.
    op.run_kernel(inputs, outputs);
  }

  const Plan& plan_;
  const Supplies& supplies_;
  const Device& device_;
  std::vector<BufferPtr> slots_;
  std::vector<Buffer*> buffers_;
  std::vector<Word> arguments_;
};

}  // namespace

std::vector<BufferPtr> run_plan(const Plan& plan, const Supplies& supplies, const Device& device,
                                const KernelNotes* notes) {
  Run run(plan, supplies, device);
  device.run([&] { run.launch_all(notes); });
  return run.results();
}

}  // namespace weft::plan

#include "backends/plan/plan.hpp"
#include "core/log.hpp"

namespace weft::plan {
namespace {

class Run {
 public:
  Run(const Plan& plan, const Supplies& supplies, const Target& target)
      : plan_(plan), supplies_(supplies), target_(target) {
    slots_.reserve(plan.slot_bytes.size());
    slots_.assign(supplies.buffers.begin(), supplies.buffers.end());
    slots_.insert(slots_.end(), plan.tables.begin(), plan.tables.end());
    slots_.resize(plan.slot_bytes.size());
  }

  void launch_all() {
    for (const Plan::Step& step : plan_.steps) {
      if (!step.description.empty()) detail::log_debug("launch " + step.description);
      if (step.user_kernel) {
        launch_user_kernel(step);
      } else {
        launch(step);
      }
      counters.kernels.fetch_add(1, std::memory_order_relaxed);
      if (step.is_native) counters.native_kernels.fetch_add(1, std::memory_order_relaxed);
      for (const int slot : step.released) slots_[slot].reset();
    }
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

  void launch(const Plan::Step& step) {
    buffers_.clear();
    arguments_.clear();
    for (const auto& [output, input] : step.overwrites) {
      if (slots_[input].use_count() == 1) slots_[output] = slots_[input];
    }
    for (const int slot : step.inputs) buffers_.push_back(slot < 0 ? nullptr : slots_[slot].get());
    for (const int slot : step.outputs) buffers_.push_back(allocated(slot, target_.device).get());
    for (const int argument : step.arguments) arguments_.push_back(supplies_.arguments[argument]);
    const std::span bound(buffers_);
    step.launch({bound.first(step.inputs.size()), bound.last(step.outputs.size()), arguments_});
  }

  void launch_user_kernel(const Plan::Step& step) {
    Tensors inputs;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      inputs.push_back(detail::make_input(step.user_kernel->inputs[i], slots_[step.inputs[i]]));
    }
    Buffer& output = *allocated(step.outputs[0], nullptr);
    supplies_.user_ops[step.user_kernel->binding]->run_host_kernel(
        inputs, {output.as<std::byte>(), static_cast<std::size_t>(output.bytes())});
  }

  const Plan& plan_;
  const Supplies& supplies_;
  const Target& target_;
  std::vector<BufferPtr> slots_;
  std::vector<Buffer*> buffers_;
  std::vector<Word> arguments_;
};

}  // namespace

std::vector<BufferPtr> run_plan(const Plan& plan, const Supplies& supplies, const Target& target) {
  Run run(plan, supplies, target);
  if (target.device != nullptr) {
    target.device->run([&] { run.launch_all(); });
  } else {
    run.launch_all();
  }
  return run.results();
}

}  // namespace weft::plan

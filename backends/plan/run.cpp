#include "backends/plan/run.hpp"

#include "core/log.hpp"

namespace weft::plan {

Run::Run(const Plan& plan, const Supplies& supplies, const Device& device, const KernelNotes* notes)
    : plan_(plan), supplies_(supplies), device_(device), notes_(notes) {
  constexpr std::size_t usual_bindings = 32;
  buffers_.reserve(usual_bindings);
  arguments_.reserve(usual_bindings);
  slots.reserve(plan.slot_bytes.size());
  slots.assign(supplies.buffers.begin(), supplies.buffers.end());
  slots.insert(slots.end(), plan.tables.begin(), plan.tables.end());
  slots.resize(plan.slot_bytes.size());
}

void Run::launch(const Dispatch& dispatch) {
  const auto number = &dispatch - plan_.dispatches.data();
  detail::Timer timer;
  if (notes_ != nullptr) timer.start(detail::Phase::kernel, &(*notes_)[number]);
  if (!plan_.log_lines.empty()) detail::log_debug(plan_.log_lines[number]);
  if (dispatch.launch) {
    launch_prepared(dispatch);
  } else if (const auto* user = std::get_if<UserKernel>(dispatch.supplied.get())) {
    launch_user_kernel(*user, dispatch.slots);
  } else {
    launch_scan(std::get<ScanKernel>(*dispatch.supplied), dispatch.slots);
  }
  if (notes_ != nullptr) device_.finish();
  counters.kernels.fetch_add(1, std::memory_order_relaxed);
  if (dispatch.is_native) counters.native_kernels.fetch_add(1, std::memory_order_relaxed);
  for (const int slot : dispatch.slots.released) {
    if (!lasts(slot)) slots[slot].reset();
  }
}

const BufferPtr& Run::buffer_in(int slot) {
  if (!slots[slot]) slots[slot] = detail::make_buffer(plan_.slot_bytes[slot]);
  return slots[slot];
}

// An update in place finds its buffer there already.
const BufferPtr& Run::output_in(int slot) {
  if (!slots[slot] && plan_.slot_bytes[slot] > 0) slots[slot] = device_.allocate(plan_.slot_bytes[slot]);
  buffer_in(slot)->prepare_for_writing();
  return slots[slot];
}

void Run::launch_prepared(const Dispatch& dispatch) {
  buffers_.clear();
  arguments_.clear();
  for (const auto& [output, input] : dispatch.slots.overwrites) {
    if (!slots[output] && !lasts(input) && slots[input].use_count() == 1) slots[output] = slots[input];
  }
  for (const int slot : dispatch.slots.inputs) buffers_.push_back(slot < 0 ? nullptr : slots[slot].get());
  for (const int slot : dispatch.slots.outputs) buffers_.push_back(output_in(slot).get());
  for (const int argument : dispatch.arguments) arguments_.push_back(supplies_.arguments[argument]);
  const std::span bound(buffers_);
  dispatch.launch->run(
      {bound.first(dispatch.slots.inputs.size()), bound.last(dispatch.slots.outputs.size()), arguments_});
}

void Run::launch_user_kernel(const UserKernel& kernel, const KernelSlots& bound) {
  Tensors inputs;
  for (std::size_t i = 0; i < bound.inputs.size(); ++i)
    inputs.push_back(detail::make_input(kernel.inputs[i], slots[bound.inputs[i]]));
  const detail::CustomDefinition& op = *(kernel.own ? kernel.own->as_custom() : supplies_.user_ops[kernel.binding]);
  std::vector<std::span<std::byte>> outputs(op.result_count());
  for (std::size_t i = 0; i < bound.outputs.size(); ++i) {
    Buffer& output = *buffer_in(bound.outputs[i]);
    output.prepare_for_writing();
    outputs[kernel.results[i]] = {output.as<std::byte>(), static_cast<std::size_t>(output.bytes())};
  }
  const detail::OriginScope scope({});  // The ops that a kernel calls are the program's again.
  op.run_kernel(inputs, outputs);
}

void Run::launch_scan(const ScanKernel& kernel, const KernelSlots& bound) {
  List<BufferPtr> inputs, outputs;
  for (const int slot : bound.inputs) inputs.push_back(buffer_in(slot));
  for (const int slot : bound.outputs) outputs.push_back(output_in(slot));
  const detail::Definition* scan = kernel.own ? kernel.own.get() : supplies_.user_ops[kernel.binding];
  run_scan(static_cast<const detail::Scan&>(*scan), kernel.results, inputs, outputs, device_);
}

List<BufferPtr> run_plan(const Plan& plan, const Supplies& supplies, const Device& device, const KernelNotes* notes) {
  Run run(plan, supplies, device, notes);
  const auto launch_all = [&] {
    for (const int slot : plan.sent) device.send(*run.slots[slot]);
    for (const Dispatch& dispatch : plan.dispatches) run.launch(dispatch);
    for (const int slot : plan.brought_back) device.bring_back(*run.slots[slot]);
  };
  device.run(std::cref(launch_all));
  List<BufferPtr> results;
  results.reserve(plan.outputs.size());
  for (const int slot : plan.outputs) results.push_back(run.buffer_in(slot));
  return results;
}

}  // namespace weft::plan

#include "backends/plan/plan.hpp"

namespace weft::plan {

Plan assign_buffers(const Lowered& lowered) {
  const auto& [graph, schedule] = lowered;
  Plan plan;
  plan.tables = graph.tables;
  plan.slot_bytes.resize(graph.bound_buffers + graph.tables.size());
  std::vector<int> slots(graph.values.size(), -1);
  const auto slot_of = [&](int id) {
    if (id < 0) return -1;
    const int owner = lowered.schedule.storage[id];
    const Value& value = lowered.graph[owner];
    if (value.is<prim::Input>() && value.binding >= 0) return value.binding;
    if (slots[owner] < 0) {
      slots[owner] = static_cast<int>(plan.slot_bytes.size());
      plan.slot_bytes.push_back(detail::bytes_of(value.type));
    }
    return slots[owner];
  };
  for (const Kernel& kernel : schedule.kernels) {
    Plan::Step& step = plan.steps.emplace_back();
    step.arguments = kernel.arguments;
    for (const int input : kernel.inputs) step.inputs.push_back(slot_of(input));
    for (const int output : kernel.outputs) step.outputs.push_back(slot_of(output));
  }
  for (const int output : graph.outputs) plan.outputs.push_back(slot_of(output));

  // A buffer goes back to the pool after its last reader, so the next kernel finds it still in the cache.
  std::vector<bool> is_needed_later(plan.slot_bytes.size());
  for (const int slot : plan.outputs) is_needed_later[slot] = true;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    for (const int slot : step->inputs) {
      if (slot < 0 || is_needed_later[slot]) continue;
      is_needed_later[slot] = true;
      step->released.push_back(slot);
    }
  }
  return plan;
}

}  // namespace weft::plan

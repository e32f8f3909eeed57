#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

void choose_overwrites(const Kernel& kernel, const Program& program, const Schedule& schedule, KernelSlots& bound) {
  List<int> spare = bound.released;
  for (const Instruction& store : program.code) {
    if (store.action != Action::store) continue;
    if (const int output = kernel.outputs[store.buffer]; schedule.storage[output] != output) continue;
    for (int input = 0; input < std::ssize(bound.inputs); ++input) {
      const int slot = bound.inputs[input];
      if (program.input_sizes[input] != program.output_sizes[store.buffer] || std::ranges::count(spare, slot) == 0 ||
          !is_spent_at(program, input, store)) {
        continue;
      }
      bound.overwrites.emplace_back(bound.outputs[store.buffer], slot);
      std::erase(spare, slot);
      break;
    }
  }
}

}  // namespace

Allocation assign_buffers(const Graph& graph, const Schedule& schedule, bool may_overwrite) {
  Allocation allocation;
  allocation.slot_bytes.resize(graph.bound_buffers + graph.tables.size());
  List<int> slots(graph.values.size(), -1);
  const auto slot_of = [&](int id) {
    if (id < 0) return -1;
    const int owner = schedule.storage[id];
    const Value& value = graph[owner];
    if (value.is<prim::Input>() && value.binding >= 0) return value.binding;
    if (slots[owner] < 0) {
      slots[owner] = static_cast<int>(allocation.slot_bytes.size());
      allocation.slot_bytes.push_back(detail::bytes_of(value.type));
    }
    return slots[owner];
  };
  for (const Kernel& kernel : schedule.kernels) {
    KernelSlots& bound = allocation.kernels.emplace_back();
    for (const int input : kernel.inputs) bound.inputs.push_back(slot_of(input));
    for (const int output : kernel.outputs) bound.outputs.push_back(slot_of(output));
  }
  for (const int output : graph.outputs) allocation.outputs.push_back(slot_of(output));

  // A buffer goes back to the pool after its last reader, so the next kernel finds it still in the cache.
  std::vector<bool> is_needed_later(allocation.slot_bytes.size());
  for (const int slot : allocation.outputs) is_needed_later[slot] = true;
  for (auto bound = allocation.kernels.rbegin(); bound != allocation.kernels.rend(); ++bound) {
    for (const int slot : bound->inputs) {
      if (slot < 0 || is_needed_later[slot]) continue;
      is_needed_later[slot] = true;
      bound->released.push_back(slot);
    }
  }
  for (std::size_t i = 0; may_overwrite && i < allocation.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (const auto* program = std::get_if<Program>(&kernel.work))
      choose_overwrites(kernel, *program, schedule, allocation.kernels[i]);
  }
  return allocation;
}

}  // namespace weft::plan

#include "backends/plan/plan.hpp"

namespace weft::plan {
namespace {

// Whether each position has read its own element of the input, and no other, by the time that it makes this store.
bool is_spent_at(const Program& program, int input, const Instruction& store) {
  return std::ranges::all_of(program.code, [&](const Instruction& load) {
    return load.action != Action::load || load.buffer != input ||
           (&load < &store && load.dtype == store.dtype && load.address == store.address);
  });
}

void choose_overwrites(const Kernel& kernel, const Program& program, const Schedule& schedule, Plan::Step& step) {
  std::vector<int> spare = step.released;
  for (const Instruction& store : program.code) {
    if (store.action != Action::store) continue;
    if (const int output = kernel.outputs[store.buffer]; schedule.storage[output] != output) continue;
    for (int input = 0; input < std::ssize(step.inputs); ++input) {
      const int slot = step.inputs[input];
      if (program.input_sizes[input] != program.output_sizes[store.buffer] || std::ranges::count(spare, slot) == 0 ||
          !is_spent_at(program, input, store)) {
        continue;
      }
      step.overwrites.emplace_back(step.outputs[store.buffer], slot);
      std::erase(spare, slot);
      break;
    }
  }
}

}  // namespace

Plan assign_buffers(const Lowered& lowered, bool may_overwrite) {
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
  for (std::size_t i = 0; may_overwrite && i < plan.steps.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (const auto* program = std::get_if<Program>(&kernel.work))
      choose_overwrites(kernel, *program, schedule, plan.steps[i]);
  }
  return plan;
}

}  // namespace weft::plan

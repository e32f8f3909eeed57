#include <algorithm>
#include <numeric>

#include "backends/plan/passes/merging/merging.hpp"
#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

using std::int64_t;
using ResultLoops = std::array<int64_t, 3>;

std::optional<ResultLoops> loops_of_product(const Work& work, const Device& device) {
  if (const auto* matmul = std::get_if<MatmulRequest>(&work); matmul != nullptr && device.takes_epilogue(*matmul))
    return ResultLoops{detail::numel(matmul->batch), matmul->m, matmul->n};
  const auto* native = std::get_if<NativeRequest>(&work);
  if (native == nullptr || !(device.takes_epilogue(*native) || device.delivers(*native))) return {};
  const Shape& shape = native->result.shape;
  if (device.delivers(*native) == Layout::channels_last) {
    const int64_t pixels = detail::numel(shape) / (shape[0] * shape[-1]);
    return shape[-1] > 1 ? ResultLoops{shape[0], pixels, shape[-1]} : ResultLoops{shape[0], 1, pixels};
  }
  return ResultLoops{shape[0], shape[1], detail::numel(shape) / (shape[0] * shape[1])};
}

/// The same program with its loops in the order in which it reads an input, so that it can store that transposed.
Program in_order_of(Program program, int input) {
  const auto load = std::ranges::find_if(program.code, [&](const Instruction& instruction) {
    return instruction.action == Action::load && instruction.buffer == input;
  });
  if (load == program.code.end()) return program;
  List<int> order(program.extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int axis) { return -load->address.strides[axis]; });
  const auto reorder = [&](auto& by_axis) {
    const auto old = by_axis;
    std::ranges::transform(order, by_axis.begin(), [&](int axis) { return old[axis]; });
  };
  reorder(program.extents);
  for (Instruction& instruction : program.code) {
    reorder(instruction.address.strides);
    const AxisSet old = std::exchange(instruction.varies, 0);
    for (std::size_t axis = 0; axis < order.size(); ++axis) instruction.varies |= (old >> order[axis] & 1) << axis;
  }
  return program;
}

// Blocks may depend on the number of threads. Their shape would set the order of a sum, and whether a box has one
// exponent, for which pow has shortcuts that round in their own way.
bool suits_epilogue(const Program& program, const Instruction& instruction) {
  if (instruction.action == Action::map && instruction.opcode == Opcode::pow)
    return program.code[instruction.operands[1]].varies == 0;
  return !is_effect(instruction.action) || instruction.action == Action::store;
}

std::optional<Kernel> as_finished(const Members& members, const Device& device) {
  const Kernel &product = *members.kernels[0], &reader = *members.kernels[1];
  const auto* program = std::get_if<Program>(&reader.work);
  const auto suits = [&](const Instruction& instruction) { return suits_epilogue(*program, instruction); };
  if (program == nullptr || !std::ranges::all_of(program->code, suits)) return {};
  const ResultLoops loops = loops_of_product(product.work, device).value();
  const int value = product.outputs[0];
  const auto place = static_cast<int>(std::ranges::find(reader.inputs, value) - reader.inputs.begin());
  const auto* native = std::get_if<NativeRequest>(&product.work);
  const bool is_delivered = native != nullptr && device.delivers(*native);
  std::optional<Program> epilogue = with_loops(is_delivered ? in_order_of(*program, place) : *program, loops);
  if (!epilogue || (is_delivered && members.is_read_by_others(value))) return {};

  // The result becomes input 0.
  List<int> inputs = reader.inputs;
  std::swap(inputs[0], inputs[place]);
  std::swap(epilogue->input_sizes[0], epilogue->input_sizes[place]);
  const Address own = dense_address(loops);
  for (Instruction& load : epilogue->code) {
    if (load.action != Action::load) continue;
    if (load.buffer == 0 || load.buffer == place) load.buffer = place - load.buffer;
    if (load.buffer == 0 && load.address != own) return {};
  }

  Kernel merged = {.work = {}, .inputs = product.inputs, .outputs = reader.outputs};
  merged.inputs.insert(merged.inputs.end(), inputs.begin() + 1, inputs.end());
  FinishedProduct work = {
      {}, *std::move(epilogue), static_cast<int>(reader.outputs.size()), static_cast<int>(reader.arguments.size())};
  if (is_delivered) {
    work.result = -1;
  } else if (members.is_read_by_others(value)) {
    merged.outputs.push_back(value);
  } else {
    const auto store = std::ranges::find_if(work.epilogue.code, [&](const Instruction& instruction) {
      return instruction.action == Action::store && is_spent_at(work.epilogue, 0, instruction);
    });
    if (store == work.epilogue.code.end()) return {};
    work.result = store->buffer;
  }
  if (const auto* matmul = std::get_if<MatmulRequest>(&product.work)) {
    work.product = *matmul;
  } else {
    work.product = std::get<NativeRequest>(product.work);
  }
  merged.work = std::move(work);
  return merged;
}

}  // namespace

Schedule attach_epilogues(const Graph& graph, Schedule schedule, const Device& device) {
  const auto accepts = [&](const Members& members) {
    if (members.kernels.size() == 1) return loops_of_product(members.kernels[0]->work, device).has_value();
    return members.kernels.size() == 2 && as_finished(members, device);
  };
  return merge_kernels(graph, std::move(schedule),
                       {accepts, [&](const Members& members) { return as_finished(members, device).value(); }});
}

}  // namespace weft::plan

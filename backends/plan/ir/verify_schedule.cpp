#include "backends/plan/ir/verify.hpp"

namespace weft::plan {
namespace {

void verify_bindings(const Graph& graph, const Kernel& kernel, const Program& program, const Requirements& rules) {
  const auto numel = [&](int id) { return graph[id].numel(); };
  rules.require(std::ranges::equal(program.input_sizes, kernel.inputs, {}, {}, numel) &&
                    std::ranges::equal(program.output_sizes, kernel.outputs, {}, {}, numel),
                "buffers of the sizes that its program has");
  const auto is_bound = [&](std::int64_t argument) { return argument < std::ssize(kernel.arguments); };
  for (const Instruction& instruction : program.code) {
    const bool has_argument = instruction.action == Action::argument || instruction.action == Action::random;
    rules.require((!has_argument || is_bound(instruction.immediate)) &&
                      std::ranges::all_of(instruction.address.arguments, is_bound, &Term::source),
                  "every argument that its program reads");
    if (instruction.buffer < 0) continue;
    const int id = (is_effect(instruction.action) ? kernel.outputs : kernel.inputs)[instruction.buffer];
    rules.require(graph[id].type.dtype == instruction.dtype, "buffers of the dtypes that its program has");
  }
}

void verify_stages(const Kernel& kernel, const RowChain& chain, const Requirements& rules) {
  const auto inputs = std::ssize(kernel.inputs) - (chain.scores && chain.scores->has_spans ? 2 : 0);
  rules.require(chain.first_local == inputs + std::ssize(kernel.outputs), "locals to come last");
  std::vector<bool> is_filled(inputs, true);
  is_filled.resize(chain.first_local + chain.local_row_bytes.size());
  for (const RowChain::Stage& stage : chain.stages) {
    if (const auto* program = std::get_if<Program>(&stage.work)) verify(*program);
    for (const int input : stage.inputs) rules.require(is_filled.at(input), "stages to read what has been written");
    for (const int output : stage.outputs) is_filled.at(output) = true;
  }
  rules.require(std::ranges::count(is_filled, false) == 0, "a stage to write each output");
}

}  // namespace

void verify(const Graph& graph, const Schedule& schedule) {
  constexpr int unwritten = -1, supplied = std::numeric_limits<int>::max();
  List<int> written_at(graph.values.size(), unwritten);  // The tier of each value's kernel.
  for (int id = 0; id < graph.size(); ++id) {
    if (graph[id].is<prim::Input>()) written_at[id] = supplied;
  }
  for (std::size_t i = 0; i < schedule.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    const Requirements rules = {"kernel", i + 1};
    const auto is_ready = [&](int id) { return written_at[graph.unshaped(id)] > kernel.tier; };
    for (const int input : kernel.inputs) rules.require(input < 0 || is_ready(input), "inputs from earlier tiers");
    for (const int output : kernel.outputs) {
      rules.require(written_at[output] == unwritten, "outputs that no other kernel writes");
      written_at[output] = kernel.tier;
      // Back through the updates in place that this kernel makes, to the value that it finds in the buffer.
      int base = output;
      while (schedule.storage[base] != base && std::ranges::binary_search(kernel.values, base)) {
        base = graph.unshaped(graph[base].inputs[0]);
      }
      rules.require(base == output || is_ready(base), "the base of an update from an earlier tier");
    }
    if (const auto* program = std::get_if<Program>(&kernel.work)) {
      verify(*program);
      verify_bindings(graph, kernel, *program, rules);
    }
    if (const auto* chain = std::get_if<RowChain>(&kernel.work)) verify_stages(kernel, *chain, rules);
    if (const auto* finished = std::get_if<FinishedProduct>(&kernel.work)) verify(finished->epilogue);
    if (const auto* pack = std::get_if<ProgramPack>(&kernel.work)) {
      for (const ProgramPack::Member& member : pack->members) verify(member.program);
    }
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    Requirements{"output", i}.require(written_at[graph.unshaped(graph.outputs[i])] != unwritten,
                                      "a kernel that writes it");
  }
}

void verify(const Allocation& allocation) {
  enum class State : std::uint8_t { empty, filled, released };
  List<State> states;
  states.reserve(allocation.slot_bytes.size());
  for (const std::int64_t bytes : allocation.slot_bytes) states.push_back(bytes == 0 ? State::filled : State::empty);
  for (std::size_t i = 0; i < allocation.kernels.size(); ++i) {
    const KernelSlots& slots = allocation.kernels[i];
    const Requirements rules = {"kernel", i + 1};
    for (const int slot : slots.inputs)
      rules.require(slot < 0 || states[slot] == State::filled, "inputs that have a buffer");
    for (const int slot : slots.outputs) {
      rules.require(states[slot] != State::released, "outputs that have not been released");
      states[slot] = State::filled;
    }
    for (const int slot : slots.released) states[slot] = State::released;
    for (const auto& [output, input] : slots.overwrites) {
      rules.require(std::ranges::count(slots.released, input) == 1, "it to overwrite only what it releases");
    }
  }
  for (std::size_t i = 0; i < allocation.outputs.size(); ++i) {
    Requirements{"output", i}.require(states[allocation.outputs[i]] == State::filled, "a buffer");
  }
}

}  // namespace weft::plan

#include "backends/plan/work.hpp"

#include <numeric>

#include "backends/plan/passes/passes.hpp"
#include "core/graph/custom_definition.hpp"

namespace weft::plan {
namespace {

bool is_arithmetic(Opcode opcode, DType dtype) {
  return detail::is_floating(dtype) && opcode != Opcode::cast && opcode != Opcode::select;
}

std::int64_t flops_in(const Graph& graph) {
  std::int64_t flops = 0;
  for (const Value& value : graph.values) {
    if (const auto* map = value.as<prim::Map>())
      flops += is_arithmetic(map->opcode, value.type.dtype) ? value.numel() : 0;
    if (!detail::is_floating(value.type.dtype)) continue;
    if (value.is<prim::Matmul>()) flops += 2 * value.numel() * graph[value.inputs[0]].type.shape[-1];
    if (value.is<prim::Reduce, prim::ScatterAdd>()) flops += graph[value.inputs.back()].numel();
  }
  return flops;
}

/// The composition of some Calls that have the same inputs, with nothing before those.
Graph composition_of(Graph graph, List<int> calls, const Device& device) {
  const auto inputs = graph[calls[0]].inputs;
  const detail::CustomDefinition* custom = detail::custom_of(graph[calls[0]].op);
  for (const int input : custom != nullptr ? custom->without_traces(inputs) : std::span(inputs))
    graph.values[input] = {prim::Input{}, graph[input].type};
  graph.outputs = std::move(calls);
  graph = eliminate_dead_code(std::move(graph));
  for (Value& value : graph.values) {
    if (auto* call = std::get_if<prim::Call>(&value.op)) call->impl = Impl::composed;
  }
  return eliminate_dead_code(eliminate_common_subexpressions(inline_calls(std::move(graph), device)));
}

struct FlopCounter {
  const Kernel& kernel;
  const Graph &lowered, &snapshot;
  const Device& device;

  std::int64_t operator()(const Program& program) const {
    std::int64_t flops = 0;
    for (const Instruction& instruction : program.code) {
      if (instruction.action == Action::map && is_arithmetic(instruction.opcode, instruction.dtype))
        flops += positions_along(program, instruction.varies);
      const bool adds = instruction.action == Action::reduce || instruction.action == Action::accumulate;
      if (adds && detail::is_floating(instruction.dtype)) flops += positions_of(program);
    }
    return flops;
  }
  std::int64_t operator()(const MatmulRequest& product) const {
    return 2 * detail::numel(product.batch) * product.m * product.n * product.k;
  }
  std::int64_t operator()(const NativeRequest&) const {
    List<int> calls = kernel.values;
    std::erase_if(calls, [&](int id) { return !lowered[id].is<prim::Call>(); });
    Graph alone;
    for (const int input : lowered[calls[0]].inputs) alone.append({prim::Input{}, lowered[input].type});
    List<int> inputs(alone.values.size());
    std::iota(inputs.begin(), inputs.end(), 0);
    for (int& call : calls) call = alone.append({lowered[call].op, lowered[call].type, {inputs.begin(), inputs.end()}});
    return flops_in(composition_of(std::move(alone), std::move(calls), device));
  }
  std::int64_t operator()(const UserKernel& user) const {
    if (user.own) return 0;
    List<int> calls = kernel.values;
    for (int& call : calls) call = lowered[call].source;
    return flops_in(composition_of(snapshot, std::move(calls), device));
  }
  std::int64_t operator()(const ScanKernel&) const { return 0; }  // Its body's kernels are counted by themselves.
  std::int64_t operator()(const RowChain& chain) const {
    std::int64_t flops = 0;
    for (const RowChain::Stage& stage : chain.stages) flops += std::visit(*this, stage.work);
    return flops;
  }
  std::int64_t operator()(const FinishedProduct& work) const {
    return std::visit(*this, work.product) + (*this)(work.epilogue);
  }
  std::int64_t operator()(const ProgramPack& pack) const {
    std::int64_t flops = 0;
    for (const ProgramPack::Member& member : pack.members) flops += (*this)(member.program);
    return flops;
  }
  std::int64_t operator()(const SinglePrimitive& primitive) const {
    Graph alone;
    Value value = primitive.value;
    for (int& input : value.inputs) input = alone.append({prim::Input{}, lowered[input].type});
    alone.append(std::move(value));
    return flops_in(alone);
  }
};

}  // namespace

std::int64_t flops_of(const Kernel& kernel, const Graph& lowered, const Graph& snapshot, const Device& device) try {
  return std::visit(FlopCounter{kernel, lowered, snapshot, device}, kernel.work);
} catch (const std::exception&) {
  return 0;  // The program runs without this composition, so it must with a profile too.
}

std::int64_t bytes_moved_by(const Kernel& kernel, const Graph& lowered) {
  List<int> buffers = kernel.inputs;
  buffers.insert(buffers.end(), kernel.outputs.begin(), kernel.outputs.end());
  // A program may touch only a part of a buffer, such as a minibatch of a dataset.
  List<std::int64_t> touched(buffers.size());
  const auto count_accesses = [&](const Program& program, const auto& input_at, const auto& output_at) {
    for (const Instruction& access : program.code) {
      if (access.buffer < 0) continue;
      const bool writes = is_effect(access.action);
      touched[writes ? kernel.inputs.size() + output_at(access.buffer) : input_at(access.buffer)] +=
          positions_along(program, writes ? ~AxisSet{0} : access.varies);
    }
  };
  if (const auto* program = std::get_if<Program>(&kernel.work)) {
    count_accesses(*program, std::identity(), std::identity());
  } else if (const auto* pack = std::get_if<ProgramPack>(&kernel.work)) {
    for (const ProgramPack::Member& member : pack->members) {
      count_accesses(member.program, [&](int i) { return member.inputs[i]; }, [&](int i) { return member.outputs[i]; });
    }
  } else {
    std::ranges::fill(touched, detail::max_elements);
  }
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] < 0) continue;
    const Value& value = lowered[buffers[i]];
    bytes += std::min(touched[i], value.numel()) * detail::size_of(value.type.dtype);
  }
  return bytes;
}

}  // namespace weft::plan

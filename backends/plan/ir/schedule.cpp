#include "backends/plan/ir/schedule.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace weft::plan {
namespace {

void add_sequence(Key& key, const auto& numbers) {
  key.add(numbers.size());
  for (const auto number : numbers) key.add(number);
}

void add_start(Key& key, const Address& start) {
  key.add(start.constant, start.arguments.size());
  for (const auto& [argument, scale] : start.arguments) key.add(argument, scale);
}

void add_work(Key& key, const Program& program) { add_to(key, program); }

void add_work(Key& key, const MatmulRequest& request) {
  const auto& [dtype, batch, m, n, k, a_strides, b_strides, rounds, starts, has_weight] = request;
  key.add(dtype, m, n, k, rounds, has_weight);
  for (const Address& start : starts) add_start(key, start);
  for (const Shape* list : {&batch, &a_strides, &b_strides}) add_sequence(key, *list);
}

void add_work(Key& key, const NativeRequest& request) {
  add_to_key(
      key,
      prim::Call{.definition = request.definition, .impl = Impl::fused, .wrt = request.wrt, .rounds = request.rounds},
      false);
  add_sequence(key, request.strides);
  add_start(key, request.start);
  for (const TensorType& input : request.inputs) {
    key.add(input.dtype);
    add_sequence(key, input.shape);
  }
}

}  // namespace

NativeRequest native_request(const Graph& graph, const Value& call) {
  const prim::Call& op = *call.as<prim::Call>();
  NativeRequest request = {op.definition, graph.input_types(call), call.type, op.wrt, op.rounds};
  if (!op.wrt.empty()) {
    request.result = request.inputs.back();
    request.inputs.pop_back();
  }
  return request;
}

Kernel scan_kernel(const Graph& graph, const List<int>& calls) {
  const Value& first = graph[calls[0]];
  ScanKernel scan = {first.binding, {}};
  if (first.binding >= first_own_scan) scan.own = first.as<prim::Call>()->definition;
  for (const int call : calls) scan.results.push_back(graph[call].as<prim::Call>()->result);
  Kernel kernel = {.work = std::move(scan), .outputs = calls, .values = calls};
  for (const int input : first.inputs) kernel.inputs.push_back(graph.unshaped(input));
  return kernel;
}

Tensor ChainCall::decompose(const Tensors&) const { detail::fail(name(), "expected to run as a chain"); }

const ChainCall* chain_of(const Value& value) {
  const auto* call = value.as<prim::Call>();
  return call != nullptr ? dynamic_cast<const ChainCall*>(call->definition.get()) : nullptr;
}

bool is_native(const Work& work) {
  if (const auto* finished = std::get_if<FinishedProduct>(&work))
    return std::holds_alternative<NativeRequest>(finished->product);
  return std::holds_alternative<NativeRequest>(work) || std::holds_alternative<UserKernel>(work);
}

bool add_sharing_key(Key& key, const Work& work) {
  key.add(work.index());
  const auto add_either = [&](const auto& either) {
    key.add(either.index());
    std::visit([&](const auto& part) { add_work(key, part); }, either);
  };
  if (const auto* program = std::get_if<Program>(&work)) {
    add_work(key, *program);
  } else if (const auto* finished = std::get_if<FinishedProduct>(&work)) {
    key.add(finished->result, finished->arguments);
    add_either(finished->product);
    add_work(key, finished->epilogue);
  } else if (const auto* chain = std::get_if<RowChain>(&work)) {
    key.add(chain->bands.outer, chain->bands.rows, chain->bands.height, chain->first_local);
    key.add(chain->scores ? chain->scores->columns : 0, chain->scores && chain->scores->has_spans);
    add_sequence(key, chain->local_row_bytes);
    for (const auto& [part, inputs, outputs, first_argument, arguments] : chain->stages) {
      add_either(part);
      add_sequence(key, inputs);
      add_sequence(key, outputs);
      key.add(first_argument, arguments);
    }
  } else if (const auto* pack = std::get_if<ProgramPack>(&work)) {
    for (const auto& [member, inputs, outputs, arguments] : pack->members) {
      add_work(key, member);
      for (const List<int>* places : {&inputs, &outputs, &arguments}) add_sequence(key, *places);
    }
  } else {
    return false;
  }
  return true;
}

List<int> count_readers(const Graph& graph, const Schedule& schedule) {
  List<int> readers(graph.values.size());
  for (const int output : graph.outputs) ++readers[schedule.storage[output]];
  for (const Kernel& kernel : schedule.kernels)
    for_each_need(kernel, schedule.storage, [&](int value) { ++readers[value]; });
  return readers;
}

void assign_tiers(Schedule& schedule) {
  List<int> least_tier(schedule.storage.size());
  for (auto kernel = schedule.kernels.rbegin(); kernel != schedule.kernels.rend(); ++kernel) {
    kernel->tier = 0;
    for (const int output : kernel->outputs)
      kernel->tier = std::max(kernel->tier, least_tier[schedule.storage[output]]);
    for_each_need(*kernel, schedule.storage,
                  [&](int value) { least_tier[value] = std::max(least_tier[value], kernel->tier + 1); });
  }
}

}  // namespace weft::plan

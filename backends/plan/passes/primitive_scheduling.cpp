#include <map>
#include <numeric>

#include "backends/plan/passes/passes.hpp"
#include "core/graph/scan.hpp"

namespace weft::plan {

Schedule schedule_primitives(const Graph& graph) {
  // The only Calls that are left are scans, and those that run on the host.
  std::map<std::pair<int, Few<int, 3>>, List<int>> siblings;
  for (int id = 0; id < graph.size(); ++id) {
    if (detail::scan_of(graph[id].op) != nullptr) siblings[{graph[id].binding, graph[id].inputs}].push_back(id);
  }
  Schedule schedule;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    schedule.storage.push_back(value.is<prim::Reshape>() ? schedule.storage[value.inputs[0]] : id);
    if (value.is<prim::Input, prim::Reshape>()) continue;
    if (detail::scan_of(value.op) != nullptr) {
      const List<int>& calls = siblings.at({value.binding, value.inputs});
      if (calls[0] == id) schedule.kernels.emplace_back(scan_kernel(graph, calls)).tier = graph.size() - 1 - id;
      continue;
    }
    Kernel kernel = {SinglePrimitive{value, graph.input_types(value)},
                     {value.inputs.begin(), value.inputs.end()},
                     {id},
                     {},
                     {id},
                     graph.size() - 1 - id};
    if (const auto* call = value.as<prim::Call>())
      kernel.work = UserKernel{-1, graph.input_types(value), {0}, call->definition};
    if (value.binding >= 0) kernel.arguments.resize(value.is<prim::Slice, prim::Pad>() ? value.type.shape.size() : 1);
    std::iota(kernel.arguments.begin(), kernel.arguments.end(), value.binding);
    schedule.kernels.push_back(std::move(kernel));
  }
  return schedule;
}

}  // namespace weft::plan

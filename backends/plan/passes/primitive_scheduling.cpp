#include <numeric>

#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Schedule schedule_primitives(const Graph& graph) {
  Schedule schedule;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    schedule.storage.push_back(value.is<prim::Reshape>() ? schedule.storage[value.inputs[0]] : id);
    if (value.is<prim::Input, prim::Reshape>()) continue;
    Kernel kernel = {
        SinglePrimitive{value, graph.input_types(value)}, value.inputs, {id}, {}, {id}, graph.size() - 1 - id};
    if (value.binding >= 0) kernel.arguments.resize(value.is<prim::Slice, prim::Pad>() ? value.type.shape.size() : 1);
    std::iota(kernel.arguments.begin(), kernel.arguments.end(), value.binding);
    schedule.kernels.push_back(std::move(kernel));
  }
  return schedule;
}

}  // namespace weft::plan

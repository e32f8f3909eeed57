#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Schedule mark_weights(const Graph& graph, Schedule schedule) {
  // A layer's step reads its weight twice, once in each layout.
  constexpr int fewest_readers = 4;
  List<int> readers(graph.values.size());
  for (const Kernel& kernel : schedule.kernels) {
    if (std::holds_alternative<MatmulRequest>(kernel.work)) ++readers[kernel.inputs[1]];
  }
  for (Kernel& kernel : schedule.kernels) {
    auto* product = std::get_if<MatmulRequest>(&kernel.work);
    if (product == nullptr || detail::numel(product->batch) > 1) continue;
    const auto* input = graph[kernel.inputs[1]].as<prim::Input>();
    product->has_weight = readers[kernel.inputs[1]] >= fewest_readers ||
                          (input != nullptr && (!graph.has_gradients || input->role == prim::Input::Role::shared));
  }
  return schedule;
}

}  // namespace weft::plan

// The part of a graph that a transform works on, copied out so that new nodes can be made from it without the lock.
#pragma once

#include <vector>

#include "core/graph/walk.hpp"

namespace weft::detail {

struct TracedNode {
  Tensor tensor;
  bool is_inside;
  std::vector<int> inputs;  ///< Their places in the trace, if it is inside.
};
using Trace = std::vector<TracedNode>;

/// The nodes that the roots reach through those that are inside, inputs first. A lone root is last.
template <class IsInside>
Trace trace_from(const Tensors& roots, const IsInside& is_inside) {
  Trace trace;
  const std::lock_guard lock(graph_mutex());
  walk(roots, is_inside, [&](const Tensor& tensor) {
    TracedNode& traced = trace.emplace_back(TracedNode{tensor, is_inside(node_of(tensor)), {}});
    if (!traced.is_inside) return;
    for (const Tensor& input : node_of(tensor).inputs) traced.inputs.push_back(node_of(input).walk_position);
  });
  return trace;
}

}  // namespace weft::detail

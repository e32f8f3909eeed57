// The one graph walk. It keeps its own stack, so a graph may be any depth.
#pragma once

#include <span>

#include "core/graph/node.hpp"

namespace weft::detail {

std::uint64_t next_walk_stamp();

/// Calls visit(tensor) once for every node that `roots` reach, inputs first, following the inputs of the nodes
/// for which enter(node) holds. A visited node's walk_position is its place in that order.
/// The caller holds graph_mutex().
template <class Enter, class Visit>
void walk(std::span<const Tensor> roots, const Enter& enter, const Visit& visit) {
  struct Frame {
    const Tensor* tensor;
    std::span<const Tensor> unseen_inputs;
  };
  const std::uint64_t stamp = next_walk_stamp();
  int position = 0;
  List<Frame> stack;
  stack.reserve(32);
  stack.push_back({nullptr, roots});
  while (true) {
    Frame& top = stack.back();
    if (top.unseen_inputs.empty()) {
      if (top.tensor == nullptr) return;
      TensorAccess::node(*top.tensor)->walk_position = position++;
      visit(*top.tensor);
      stack.pop_back();
      continue;
    }
    const Tensor& next = top.unseen_inputs.front();
    top.unseen_inputs = top.unseen_inputs.subspan(1);
    const Node& node = *TensorAccess::node(next);
    if (node.walk_stamp == stamp) continue;
    node.walk_stamp = stamp;
    stack.push_back({&next, enter(node) ? std::span<const Tensor>(node.inputs) : std::span<const Tensor>()});
  }
}

}  // namespace weft::detail

#include "autodiff/custom/stored_trace.hpp"

#include <unordered_map>

#include "autodiff/transforms/trace.hpp"

namespace weft::detail {

StoredTrace::StoredTrace(const Tensors& arguments, const Tensors& traces, std::uint64_t first_node) {
  std::unordered_map<const Node*, int> numbers;
  for (std::size_t i = 0; i < arguments.size(); ++i) numbers.emplace(&node_of(arguments[i]), i);
  const Trace trace =
      trace_from(traces, [&](const Node& node) { return node.sequence >= first_node && !node.inputs.empty(); });
  for (const auto& [tensor, is_inside, inputs] : trace) {
    const Node& node = node_of(tensor);
    if (!numbers.emplace(&node, arguments.size() + entries_.size()).second) continue;
    Entry& entry = entries_.emplace_back(Entry{node.op, node.type, node.is_tracked, {}, is_inside ? Tensor() : tensor});
    for (const int input : inputs) entry.inputs.push_back(numbers.at(&node_of(trace[input].tensor)));
  }
  for (const Tensor& result : traces) results_.push_back(numbers.at(&node_of(result)));
}

Tensors StoredTrace::operator()(Tensors arguments) const {
  Tensors values = std::move(arguments);
  const auto picked = [&](const std::vector<int>& numbers) {
    Tensors tensors;
    for (const int number : numbers) tensors.push_back(values[number]);
    return tensors;
  };
  for (const Entry& entry : entries_)
    values.push_back(holds_value(entry.captured)
                         ? entry.captured
                         : make_node(entry.op, entry.type, picked(entry.inputs), entry.is_tracked));
  return picked(results_);
}

}  // namespace weft::detail

#include "core/graph/body.hpp"

#include <unordered_map>

#include "core/graph/trace.hpp"

namespace weft::detail {
namespace {

Tensors picked(const Tensors& tensors, const std::vector<int>& places) {
  Tensors chosen;
  chosen.reserve(places.size());
  for (const int place : places) chosen.push_back(tensors[place]);
  return chosen;
}

}  // namespace

Tensors Body::values_for(Tensors arguments, bool is_on_tape) const {
  Tensors tensors = std::move(arguments);
  tensors.reserve(values.size());
  for (const auto& [op, type, origin, is_tracked, inputs] : std::span(values).subspan(parameters)) {
    const OriginScope scope(origin);
    tensors.push_back(make_node(op, type, picked(tensors, inputs), is_tracked && is_on_tape));
  }
  return tensors;
}

Tensors Closure::operator()(Tensors arguments) const {
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  return picked(body.values_for(std::move(arguments)), body.results);
}

Closure capture(const Tensors& arguments, const Tensors& results, const std::function<bool(const Node&)>& is_inside) {
  Closure closure;
  Body& body = closure.body;
  std::unordered_map<const Node*, int> numbers;
  const auto add = [&](const Node& node, Primitive op) -> Body::Value& {
    numbers.emplace(&node, body.size());
    return body.values.emplace_back(Body::Value{std::move(op), node.type, node.origin, node.is_tracked});
  };
  for (const Tensor& argument : arguments) add(node_of(argument), prim::Input{});
  const Trace trace =
      trace_from(results, [&](const Node& node) { return !numbers.contains(&node) && is_inside(node); });
  for (const TracedNode& traced : trace) {
    if (!traced.is_inside && !numbers.contains(&node_of(traced.tensor)))
      add(node_of(closure.captured.emplace_back(traced.tensor)), prim::Input{});
  }
  body.parameters = body.size();
  for (const auto& [tensor, is_made, inputs] : trace) {
    if (!is_made) continue;
    Body::Value& value = add(node_of(tensor), node_of(tensor).op);
    for (const int input : inputs) value.inputs.push_back(numbers.at(&node_of(trace[input].tensor)));
  }
  for (const Tensor& result : results) body.results.push_back(numbers.at(&node_of(result)));
  return closure;
}

}  // namespace weft::detail

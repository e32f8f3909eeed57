#include "autodiff/transforms/checkpoint.hpp"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/transforms.hpp>

#include "autodiff/transforms/trace.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// Data, a parameter, or a running statistic: none is an intermediate.
bool is_stored_anyway(const Node& node) { return is_any_of<prim::Input>(node.op) || is_stored_leaf(node); }

/// x, once the backward pass has come this far. A boolean has no gradient, so the tape does not follow the signal.
Tensor once_known(const Tensor& x, const Tensor& cotangent) {
  const int rank = cotangent.rank();
  const Tensor first = window(cotangent, filled(rank, 0), filled(rank, 1), filled(rank, 1));
  const Tensor signal = broadcast_to(is_nan(reshaped(first, {})), x.shape());
  return make_node(prim::Barrier{}, type_of(x), {x, signal});
}

/// The result of the trace, made again from stand-ins for some of the nodes outside it.
Tensor replayed(const Trace& trace, const std::unordered_map<const Node*, Tensor>& stand_ins) {
  Tensors copies;
  for (const auto& [tensor, is_inside, inputs] : trace) {
    const Node& node = node_of(tensor);
    Tensors copied_inputs;
    for (const int input : inputs) copied_inputs.push_back(copies[input]);
    if (const auto found = stand_ins.find(&node); found != stand_ins.end()) {
      copies.push_back(found->second);
    } else if (!inputs.empty() || is_any_of<prim::Random>(node.op)) {
      const OriginScope scope(node.origin);
      copies.push_back(make_node(node.op, node.type, std::move(copied_inputs), node.is_tracked));
    } else {
      copies.push_back(tensor);
    }
  }
  return copies.back();
}

}  // namespace

Tensors Replay::backward(const prim::Call&, const Tensors& inputs, const Tensors& cotangents,
                         const std::vector<bool>&) const {
  const Tensor& cotangent = cotangents[0];
  Tensors gradients(inputs.size()), variables;
  if (cotangent.numel() == 0) return gradients;
  std::unordered_map<const Node*, Tensor> stand_ins;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i + 1 < inputs.size(); ++i) {
    const Node& node = node_of(inputs[i]);
    const auto [entry, is_new] = stand_ins.try_emplace(&node, inputs[i]);
    if (!is_new) continue;
    // A barrier may cost a copy, and the weights need none if what they multiply has one.
    entry->second = i < arguments || !is_stored_anyway(node) ? once_known(inputs[i], cotangent)
                                                             : distinct_from(inputs[i], inputs[i]);
    if (!node.is_tracked) continue;
    variables.push_back(entry->second);
    positions.push_back(i);
  }
  const Trace trace = trace_from({inputs.back()}, [&](const Node& node) { return !stand_ins.contains(&node); });
  const Tensors found = vjp(replayed(trace, stand_ins), variables, cotangent);
  for (std::size_t i = 0; i < found.size(); ++i) gradients[positions[i]] = found[i];
  return gradients;
}

Function checkpoint(Function f) {
  check_function("checkpoint", f);
  return [f = std::move(f)](const Tensors& arguments) {
    std::unordered_set<const Node*> given;
    for (const Tensor& argument : arguments) given.insert(&node_of("checkpoint", argument));
    const std::uint64_t start = next_sequence();
    Tensor result = f(arguments);
    if (!node_of("checkpoint", result).is_tracked) return result;
    const OpScope scope("checkpoint");
    Tensors inputs = arguments;
    const auto is_intermediate = [&](const Node& node) { return node.sequence >= start && !is_stored_anyway(node); };
    for (const TracedNode& traced : trace_from({result}, is_intermediate)) {
      if (!traced.is_inside && !given.contains(&node_of(traced.tensor))) inputs.push_back(traced.tensor);
    }
    inputs.push_back(result);
    return call(std::make_shared<Replay>(arguments.size()), std::move(inputs), type_of(result));
  };
}

}  // namespace weft

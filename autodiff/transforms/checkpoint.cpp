#include "autodiff/transforms/checkpoint.hpp"

#include <unordered_set>
#include <utility>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/transforms.hpp>

#include "autodiff/tape/rules.hpp"
#include "core/graph/body.hpp"
#include "core/graph/trace.hpp"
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

}  // namespace

Tensors Replay::backward(const prim::Call&, const Tensors& inputs, const Tensors& cotangents,
                         const std::vector<bool>&) const {
  const Tensor& cotangent = cotangents[0];
  Tensors gradients(inputs.size()), variables;
  if (cotangent.numel() == 0) return gradients;
  const Tensors reads(inputs.begin(), inputs.end() - 1);
  Tensors stand_ins;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    const Node& node = node_of(reads[i]);
    // A barrier may cost a copy, and the weights need none if what they multiply has one.
    stand_ins.push_back(i < arguments || !is_stored_anyway(node) ? once_known(reads[i], cotangent)
                                                                 : distinct_from(reads[i], reads[i]));
    if (!node.is_tracked) continue;
    variables.push_back(stand_ins.back());
    positions.push_back(i);
  }
  // A stored draw stays, since one from a scan has let go of its positions.
  const Closure replay = capture(reads, {inputs.back()}, [](const Node& node) {
    return !node.inputs.empty() || (is_any_of<prim::Random>(node.op) && !node.is_evaluated);
  });
  const Tensors found = vjp(replay(std::move(stand_ins))[0], variables, cotangent);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!is_absent(found[i])) gradients[positions[i]] = found[i];
  }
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

#include "autodiff/transforms/checkpoint.hpp"

#include <unordered_set>
#include <utility>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/transforms.hpp>

#include "autodiff/tape/rules.hpp"
#include "autodiff/transforms/lists.hpp"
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
  const Tensors reads(inputs.begin(), inputs.end() - result_count());
  Tensors gradients(inputs.size()), variables, results, seeds;
  for (int i = 0; i < result_count(); ++i) {
    if (!holds_value(cotangents[i]) || cotangents[i].numel() == 0) continue;
    results.push_back(inputs[reads.size() + i]);
    seeds.push_back(cotangents[i]);
  }
  if (seeds.empty()) return gradients;
  const Tensor& cotangent = seeds[0];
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
  const Closure replay = capture(reads, results, [](const Node& node) {
    return !node.inputs.empty() || (is_any_of<prim::Random>(node.op) && !node.is_evaluated);
  });
  const Tensors found = pull_back_all(replay(std::move(stand_ins)), seeds, variables);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!is_absent(found[i])) gradients[positions[i]] = found[i];
  }
  return gradients;
}

Function checkpoint(Function f) { return first_of(checkpoint_list(as_list("checkpoint", std::move(f)))); }

ListFunction detail::checkpoint_list(ListFunction f) {
  check_function("checkpoint", f);
  return [f = std::move(f)](const Tensors& arguments) {
    std::unordered_set<const Node*> given;
    for (const Tensor& argument : arguments) given.insert(&node_of("checkpoint", argument));
    const std::uint64_t start = next_sequence();
    Tensors results = f(arguments), tracked = results;
    std::erase_if(tracked, [](const Tensor& result) { return !node_of("checkpoint", result).is_tracked; });
    if (tracked.empty()) return results;
    const OpScope scope("checkpoint");
    Tensors inputs = arguments;
    const auto is_intermediate = [&](const Node& node) { return node.sequence >= start && !is_stored_anyway(node); };
    for (const TracedNode& traced : trace_from(tracked, is_intermediate)) {
      if (!traced.is_inside && !given.contains(&node_of(traced.tensor))) inputs.push_back(traced.tensor);
    }
    inputs.insert(inputs.end(), tracked.begin(), tracked.end());
    prim::Call replay = {std::make_shared<Replay>(arguments.size(), static_cast<int>(tracked.size())), Impl::automatic};
    for (Tensor& result : results) {
      if (!result.is_tracked()) continue;
      result = make_node(replay, type_of(result), Tensors(inputs));
      ++replay.result;
    }
    return results;
  };
}

}  // namespace weft

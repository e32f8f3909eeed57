#include "autodiff/training/replacement.hpp"

#include <set>

#include "autodiff/tape/rules.hpp"
#include "core/error.hpp"
#include "core/graph/walk.hpp"

namespace weft::detail {
namespace {

/// What stands in its place today, and is not among `known`.
std::set<const Lineage*> untrained_successors(const Parameter& replaced, const Parameters& known) {
  std::set<const Lineage*> untrained;
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  for (std::vector<const ParameterSlot*> open = {&ParameterAccess::slot(replaced)}; !open.empty();) {
    const ParameterSlot* slot = open.back();
    open.pop_back();
    for (const auto& successor : slot->successors) {
      if (std::ranges::count(known, static_cast<const void*>(successor.get()), ParameterAccess::identity) == 0)
        open.push_back(successor.get());
    }
    if (slot->successors.empty() && !holds_value(slot->frozen)) untrained.insert(slot->lineage.get());
  }
  return untrained;
}

bool reads_any(const Tensors& results, const std::set<const Lineage*>& lineages) {
  bool is_found = false;
  const std::lock_guard lock(graph_mutex());
  walk(
      results, [](const Node& node) { return node.is_tracked; },
      [&](const Tensor& tensor) { is_found |= lineages.contains(node_of(tensor).lineage.get()); });
  return is_found;
}

}  // namespace

void record_replacement(const Parameters& replaced, const Parameters& successors) {
  std::vector<std::shared_ptr<const ParameterSlot>> slots(successors.size());
  std::ranges::transform(successors, slots.begin(), ParameterAccess::shared);
  // Destroyed after the lock is released, since that may run a user's deleter.
  std::vector<std::vector<std::shared_ptr<const ParameterSlot>>> dropped;
  const auto record = [&](ParameterSlot& slot, std::uint64_t time, const auto& next) {
    slot.replaced_at = time;
    dropped.push_back(std::exchange(slot.successors, next));
  };
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  for (const Parameter& parameter : successors) record(ParameterAccess::slot(parameter), 0, decltype(slots)());
  for (const Parameter& parameter : replaced) record(ParameterAccess::slot(parameter), next_sequence(), slots);
}

void check_not_replaced(std::string_view op, const Parameters& parameters, std::uint64_t made_at,
                        const Tensors& gradients, const Tensors& outputs) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (ParameterAccess::slot(parameters[i]).replaced_at.load(std::memory_order_relaxed) <= made_at) continue;
    const std::set<const Lineage*> untrained = untrained_successors(parameters[i], parameters);
    const bool is_in_use = !gradients.empty() && !is_absent(gradients[i]);
    if (untrained.empty() || (is_in_use && !reads_any(outputs.empty() ? gradients : outputs, untrained))) continue;
    fail(op,
         "expected the parameters that the model uses, got parameter {}, whose layer or weight the model has replaced "
         "since; make this object again from the model, give an optimiser the new parameters with add_group, "
         "or copy values with load_state in place of =",
         i);
  }
}

}  // namespace weft::detail

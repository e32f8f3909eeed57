#include "backends/plan/plan.hpp"

#include <set>

#include "backends/plan/explain.hpp"
#include "backends/plan/pipeline.hpp"
#include "backends/plan/recent.hpp"
#include "core/log.hpp"

namespace weft::plan {

namespace {

/// What a dispatch or a launch takes in small allocations.
constexpr std::int64_t overhead_bytes = 256;

// Layers, the turns of an unrolled loop, and plans that differ elsewhere have the same few programs over and over.
std::shared_ptr<const Launch> launch_of(const Work& work, const Device& device) {
  const auto prepare = [&] {
    const detail::Timer timer(detail::Phase::compiling);
    return device.prepare(work);
  };
  std::optional<Key> key = sharing_key(work);
  if (!key) return std::make_shared<const Launch>(prepare());
  constexpr std::int64_t most_launches = 2048, most_bytes = 32 << 20;
  static auto& launches = *new Recent<Launch>(most_launches, most_bytes);
  key->add(device.number);
  return launches.get(*key, prepare);
}

void plan_transfers(Plan& plan, const Graph& graph) {
  const int supplied = graph.bound_buffers + static_cast<int>(graph.tables.size());
  std::set<int> sent, written;
  for (const Dispatch& dispatch : plan.dispatches) {
    if (dispatch.user_kernel) continue;
    for (const int slot : dispatch.slots.inputs) {
      if (slot >= 0 && slot < supplied) sent.insert(slot);
    }
    written.insert(dispatch.slots.outputs.begin(), dispatch.slots.outputs.end());
  }
  plan.sent.assign(sent.begin(), sent.end());
  for (std::size_t i = 0; i < plan.outputs.size() && plan.brought_back.size() < most_results_brought_back; ++i) {
    const bool is_scalar = graph[graph.outputs[i]].type.shape.empty();
    if (is_scalar && written.erase(plan.outputs[i]) > 0) plan.brought_back.push_back(plan.outputs[i]);
  }
}

}  // namespace

Plan make_plan(Graph graph, const Device& device) {
  Lowered lowered = lower(std::move(graph), device);
  Allocation& allocation = lowered.allocation;
  Plan plan = {{}, lowered.graph.tables, std::move(allocation.slot_bytes), std::move(allocation.outputs)};
  std::set<const Launch*> counted;
  plan.dispatches.reserve(allocation.kernels.size());
  for (std::size_t i = 0; i < allocation.kernels.size(); ++i) {
    const Kernel& kernel = lowered.schedule.kernels[i];
    Dispatch dispatch = {.arguments = kernel.arguments, .slots = std::move(allocation.kernels[i])};
    if (const auto* user = std::get_if<UserKernel>(&kernel.work)) {
      dispatch.user_kernel = *user;
    } else {
      dispatch.launch = launch_of(kernel.work, device);
      if (counted.insert(dispatch.launch.get()).second) plan.held_bytes += overhead_bytes + dispatch.launch->held_bytes;
    }
    dispatch.is_native = is_native(kernel.work);
    if (detail::logs_debug()) dispatch.description = describe(lowered.graph, kernel);
    plan.held_bytes +=
        overhead_bytes + bytes_held_by(dispatch.arguments, dispatch.slots.inputs, dispatch.slots.released);
    plan.dispatches.push_back(std::move(dispatch));
  }
  if (device.capabilities().is_remote) plan_transfers(plan, lowered.graph);
  plan.held_bytes += bytes_held_by(plan.dispatches, plan.slot_bytes);
  for (const BufferPtr& table : plan.tables) plan.held_bytes += table->bytes();
  return plan;
}

std::shared_ptr<const Plan> find_plan(const Snapshot& snapshot, const Device& device) {
  constexpr std::int64_t most_plans = 512, most_bytes = 96 << 20;
  // Never destroyed: at exit, a GPU's driver may be gone before the kernels that plans hold.
  static auto& plans = *new Recent<Plan>(most_plans, most_bytes);
  return plans.get(snapshot.key(), [&] {
    Plan plan = make_plan(snapshot.graph(), device);
    counters.plans_built.fetch_add(1, std::memory_order_relaxed);
    return plan;
  });
}

}  // namespace weft::plan

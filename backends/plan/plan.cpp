#include "backends/plan/plan.hpp"

#include <set>

#include "backends/plan/cache.hpp"
#include "backends/plan/explain.hpp"
#include "backends/plan/pipeline.hpp"
#include "core/log.hpp"

namespace weft::plan {

namespace {

/// What a dispatch or a launch takes in small allocations.
constexpr std::int64_t overhead_bytes = 128;

// Never destroyed: at exit, a GPU's driver may be gone before the kernels that they hold.
Cache<Launch>& launches() {
  constexpr std::int64_t most_launches = 2048, most_bytes = 32 << 20;
  static auto& cache = *new Cache<Launch>(most_launches, most_bytes);
  return cache;
}
Cache<Plan>& plans() {
  constexpr std::int64_t most_plans = 512, most_bytes = 96 << 20;
  static auto& cache = *new Cache<Plan>(most_plans, most_bytes);
  return cache;
}

/// Layers, and the turns of an unrolled loop, have the same few programs over and over.
void prepare_launches(Plan& plan, List<Kernel>& kernels, const Device& device) {
  // A GPU's compiler takes a tenth of a second for each program, and the cpu's a tenth of a millisecond.
  const std::size_t fewest_for_threads = device.capabilities().is_remote ? 2 : 16;
  std::unordered_map<Key, int, KeyHash> first_with;
  List<int> distinct, twin_of(kernels.size());
  Key key;
  for (int i = 0; i < std::ssize(kernels); ++i) {
    Work& work = kernels[twin_of[i] = i].work;
    key.clear();
    if (std::holds_alternative<UserKernel>(work) || std::holds_alternative<ScanKernel>(work)) {
      plan.dispatches[i].supplied = std::make_shared<const Work>(std::move(work));
    } else if (!add_sharing_key(key, work) || (twin_of[i] = first_with.try_emplace(key, i).first->second) == i) {
      distinct.push_back(i);
    }
  }
  const auto prepare = [&](std::int64_t i) {
    plan.dispatches[distinct[i]].launch = launch_of(kernels[distinct[i]].work, device);
  };
  if (first_with.size() >= fewest_for_threads) {
    parallel_for(std::ssize(distinct), prepare);
  } else {
    for (std::int64_t i = 0; i < std::ssize(distinct); ++i) prepare(i);
  }
  for (int i = 0; i < std::ssize(kernels); ++i) plan.dispatches[i].launch = plan.dispatches[twin_of[i]].launch;
  for (const int i : distinct) plan.held_bytes += overhead_bytes + plan.dispatches[i].launch->held_bytes;
}

void plan_transfers(Plan& plan, const Graph& graph) {
  const int supplied = graph.bound_buffers + static_cast<int>(graph.tables.size());
  std::set<int> sent, written;
  for (const Dispatch& dispatch : plan.dispatches) {
    if (dispatch.supplied) continue;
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

std::shared_ptr<const Launch> launch_of(const Work& work, const Device& device) {
  const auto prepare = [&] {
    const detail::Timer timer(detail::Phase::compiling);
    return device.prepare(work);
  };
  Key key;
  key.add(device.number);
  return add_sharing_key(key, work) ? launches().get(key, prepare) : std::make_shared<const Launch>(prepare());
}

Plan make_plan(Graph graph, const Device& device) {
  Lowered lowered = lower(std::move(graph), device);
  Allocation& allocation = lowered.allocation;
  Plan plan = {{}, lowered.graph.tables, std::move(allocation.slot_bytes), std::move(allocation.outputs)};
  plan.dispatches.reserve(allocation.kernels.size());
  for (std::size_t i = 0; i < allocation.kernels.size(); ++i) {
    Kernel& kernel = lowered.schedule.kernels[i];
    if (detail::logs_debug()) plan.log_lines.push_back("launch " + describe(lowered.graph, kernel));
    plan.dispatches.push_back({.is_native = is_native(kernel.work),
                               .arguments = std::move(kernel.arguments),
                               .slots = std::move(allocation.kernels[i])});
  }
  prepare_launches(plan, lowered.schedule.kernels, device);
  for (const Dispatch& each : plan.dispatches)
    plan.held_bytes += overhead_bytes + bytes_held_by(each.arguments, each.slots.inputs, each.slots.released);
  if (device.capabilities().is_remote) plan_transfers(plan, lowered.graph);
  plan.held_bytes += bytes_held_by(plan.dispatches, plan.slot_bytes);
  for (const BufferPtr& table : plan.tables) plan.held_bytes += table->bytes();
  return plan;
}

std::shared_ptr<const Plan> find_plan(const Snapshot& snapshot, const Device& device) {
  return plans().get(snapshot.key(), [&] {
    Plan plan = make_plan(snapshot.graph(), device);
    counters.plans_built.fetch_add(1, std::memory_order_relaxed);
    return plan;
  });
}

std::int64_t cached_bytes() { return plans().bytes() + launches().bytes(); }

}  // namespace weft::plan

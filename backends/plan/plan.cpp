#include "backends/plan/plan.hpp"

#include <set>
#include <unordered_map>

#include "backends/plan/explain.hpp"
#include "backends/plan/pipeline.hpp"
#include "core/log.hpp"

namespace weft::plan {

namespace {

/// What a dispatch or a launch takes in small allocations.
constexpr std::int64_t overhead_bytes = 256;

// An unrolled loop, or a step over many parameters, has the same few programs over and over.
class Launches {
 public:
  explicit Launches(const Device& device) : device_(device) {}

  std::shared_ptr<const Launch> of(const Work& work) {
    std::optional<Key> key = sharing_key(work);
    if (!key) return prepare(work);
    std::shared_ptr<const Launch>& shared = shared_[*std::move(key)];
    if (!shared) shared = prepare(work);
    return shared;
  }
  std::int64_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<const Launch> prepare(const Work& work) {
    const detail::Timer timer(detail::Phase::compiling);
    auto launch = std::make_shared<const Launch>(device_.prepare(work));
    bytes_ += overhead_bytes + launch->held_bytes;
    return launch;
  }

  const Device& device_;
  std::unordered_map<Key, std::shared_ptr<const Launch>, KeyHash> shared_;
  std::int64_t bytes_ = 0;
};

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
  Launches launches(device);
  plan.dispatches.reserve(allocation.kernels.size());
  for (std::size_t i = 0; i < allocation.kernels.size(); ++i) {
    const Kernel& kernel = lowered.schedule.kernels[i];
    Dispatch dispatch = {.arguments = kernel.arguments, .slots = std::move(allocation.kernels[i])};
    if (const auto* user = std::get_if<UserKernel>(&kernel.work)) {
      dispatch.user_kernel = *user;
    } else {
      dispatch.launch = launches.of(kernel.work);
    }
    dispatch.is_native = is_native(kernel.work);
    if (detail::logs_debug()) dispatch.description = describe(lowered.graph, kernel);
    plan.bytes += overhead_bytes + bytes_held_by(dispatch.arguments, dispatch.slots.inputs, dispatch.slots.released);
    plan.dispatches.push_back(std::move(dispatch));
  }
  if (device.capabilities().is_remote) plan_transfers(plan, lowered.graph);
  plan.bytes += launches.bytes() + bytes_held_by(plan.dispatches, plan.slot_bytes);
  for (const BufferPtr& table : plan.tables) plan.bytes += table->bytes();
  return plan;
}

}  // namespace weft::plan

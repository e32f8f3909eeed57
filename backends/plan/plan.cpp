#include "backends/plan/plan.hpp"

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
  plan.bytes += launches.bytes() + bytes_held_by(plan.dispatches, plan.slot_bytes);
  for (const BufferPtr& table : plan.tables) plan.bytes += table->bytes();
  return plan;
}

}  // namespace weft::plan

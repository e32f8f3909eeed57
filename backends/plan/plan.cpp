#include "backends/plan/plan.hpp"

#include "backends/reference/primitives.hpp"
#include "core/log.hpp"

namespace weft::plan {

Lowered lower(Graph graph, const Target& target) {
  graph = prune(expand(std::move(graph), target.backend, target.device));
  // The reference backend skips every optimisation, so that it can test them.
  const bool is_fusing = target.device != nullptr;
  if (is_fusing) graph = isolate_bases(prune(merge(std::move(graph))));
  Schedule schedule = is_fusing ? group(graph, target.device->most_bindings()) : group_singly(graph);
  return {std::move(graph), std::move(schedule)};
}

Plan make_plan(Graph graph, const Target& target) {
  const Lowered lowered = lower(std::move(graph), target);
  // A GPU kernel's compiler is told that its buffers do not overlap.
  Plan plan = assign_buffers(lowered, target.backend == Backend::cpu);
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Kernel& kernel = lowered.schedule.kernels[i];
    Plan::Step& step = plan.steps[i];
    std::visit(detail::Overloaded{
                   [&](const UserKernel& user) { step.user_kernel = user; },
                   [&](const SinglePrimitive& single) { step.launch = reference::prepare(single); },
                   [&](const auto& request) { step.launch = target.device->prepare(request); },
               },
               kernel.work);
    step.is_native = step.user_kernel || std::holds_alternative<NativeRequest>(kernel.work);
    if (detail::logs_debug()) step.description = describe(lowered.graph, kernel);
  }
  return plan;
}

}  // namespace weft::plan

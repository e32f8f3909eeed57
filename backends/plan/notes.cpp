// What a profile says of a plan's kernels. A plan keeps no graph, so it is lowered once more when it is first profiled.
#include "backends/plan/explain.hpp"
#include "backends/plan/ir/print.hpp"
#include "backends/plan/plan.hpp"
#include "backends/plan/work.hpp"
#include "core/text.hpp"

namespace weft::plan {

using detail::Origin;

struct Description {
  /// For each kernel, the snapshot's values that it computes a part of, with their primitives' names.
  std::vector<std::vector<std::pair<int, std::string>>> sources;
  KernelNotes notes;
  /// Those that the notes' labels and ops are for. Graphs of other origins share the plan.
  std::vector<Origin> origins;
};

namespace {

Description description_of(const Graph& snapshot, const Device& device) {
  const auto [graph, schedule, allocation] = lower(snapshot, device);
  Description description;
  for (const Kernel& kernel : schedule.kernels) {
    description.notes.push_back({"", kind_of(kernel), stored_by(graph, kernel), "", bytes_moved_by(kernel, graph),
                                 flops_of(kernel, graph, snapshot, device)});
    auto& sources = description.sources.emplace_back();
    for (const int id : kernel.values)
      sources.emplace_back(graph[id].source, detail::name_of(snapshot[graph[id].source].op));
    std::ranges::sort(sources);
  }
  return description;
}

/// Each once, in order of first appearance, and no more than a row has room for.
std::string listed(const std::vector<std::string>& names, std::size_t most) {
  std::vector<std::string> distinct;
  for (const std::string& name : names) {
    if (!name.empty() && std::ranges::count(distinct, name) == 0) distinct.push_back(name);
  }
  if (distinct.size() > most) distinct.erase(distinct.insert(distinct.begin() + most, "...") + 1, distinct.end());
  return fmt::format("{}", fmt::join(distinct, ", "));
}

void name_kernels(Description& description) {
  constexpr std::size_t most_labels = 4, most_ops = 16;
  for (std::size_t i = 0; i < description.notes.size(); ++i) {
    std::vector<std::string> labels, ops;
    for (const auto& [source, primitive] : description.sources[i]) {
      const Origin& origin = description.origins[source];
      labels.push_back(place_of(origin));
      ops.push_back(origin.op == nullptr ? primitive : origin.op + std::string(origin.is_backward ? ".grad" : ""));
    }
    description.notes[i].label = listed(labels, most_labels);
    description.notes[i].ops = listed(ops, most_ops);
  }
}

}  // namespace

std::shared_ptr<const KernelNotes> notes_for(const Plan& plan, const Snapshot& snapshot, const Device& device) {
  std::unique_lock lock(mutex_of(detail::Lock::plans));
  std::shared_ptr<const Description> known = plan.description;
  lock.unlock();
  if (std::vector<Origin> origins = snapshot.origins(); !known || known->origins != origins) {
    const detail::Timer timer(detail::Phase::profiling);
    Description description = known ? *known : description_of(snapshot.graph(), device);
    description.origins = std::move(origins);
    name_kernels(description);
    known = std::make_shared<const Description>(std::move(description));
    lock.lock();
    plan.description = known;
  }
  return {known, &known->notes};
}

}  // namespace weft::plan

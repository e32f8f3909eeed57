#include "backends/plan/passes/merging/merging.hpp"

#include <algorithm>
#include <list>
#include <set>

namespace weft::plan {
namespace {

// Kernels that are passed over in search of the next member. Going further would undo the order for memory.
constexpr int most_skipped_kernels = 8;

using KernelList = std::list<Kernel>;

class Neighbourhood {
 public:
  Neighbourhood(const List<int>& storage, const List<int>& readers, const Merger& merger)
      : storage_(storage), members_{{}, readers}, merger_(merger) {}

  /// Puts the merged kernel, with those that it passed over, in place of `first`. Gives the next one to look at.
  KernelList::iterator merge_from(KernelList& kernels, KernelList::iterator first) {
    if (!try_add(first)) return std::next(first);
    int skipped = 0;
    for (auto next = std::next(first); next != kernels.end() && skipped < most_skipped_kernels; ++next) {
      const bool must_wait = needs_any(*next, storage_, made_later_), is_reader = needs_any(*next, storage_, made_);
      if (is_reader && !must_wait && try_add(next)) {
        earlier_.insert(earlier_.end(), undecided_.begin(), undecided_.end());
        undecided_.clear();
        skipped = 0;
        continue;
      }
      ++skipped;
      if (is_reader || must_wait) {
        for (const int output : next->outputs) made_later_.insert(storage_[output]);
      } else {
        undecided_.push_back(next);
      }
    }
    if (places_.size() == 1) return std::next(first);

    const auto merged = kernels.insert(first, merged_kernel());
    for (const auto& kernel : earlier_) kernels.splice(merged, kernels, kernel);
    for (const auto& member : places_) kernels.erase(member);
    return earlier_.empty() ? std::next(merged) : earlier_.front();
  }

 private:
  bool try_add(KernelList::iterator kernel) {
    if (std::ranges::any_of(kernel->outputs, [&](int output) { return storage_[output] != output; })) return false;
    members_.kernels.push_back(&*kernel);
    if (!merger_.accepts(members_)) {
      members_.kernels.pop_back();
      return false;
    }
    places_.push_back(kernel);
    made_.insert(kernel->outputs.begin(), kernel->outputs.end());
    return true;
  }

  Kernel merged_kernel() const {
    Kernel merged = merger_.merge(members_);
    for (const Kernel* member : members_.kernels) {
      merged.arguments.insert(merged.arguments.end(), member->arguments.begin(), member->arguments.end());
      merged.values.insert(merged.values.end(), member->values.begin(), member->values.end());
    }
    return merged;
  }

  const List<int>& storage_;
  Members members_;
  const Merger& merger_;
  List<KernelList::iterator> places_, earlier_, undecided_;
  std::set<int> made_, made_later_;
};

}  // namespace

bool needs_any(const Kernel& kernel, const List<int>& storage, const std::set<int>& values) {
  bool does = false;
  for_each_need(kernel, storage, [&](int value) { does = does || values.contains(value); });
  return does;
}

bool Members::writes(int value) const {
  return std::ranges::any_of(kernels,
                             [&](const Kernel* kernel) { return std::ranges::count(kernel->outputs, value) > 0; });
}

bool Members::is_read_by_others(int value) const {
  std::int64_t reads = 0;
  for (const Kernel* kernel : kernels) reads += std::ranges::count(kernel->inputs, value);
  return readers[value] > reads;
}

Schedule merge_kernels(const Graph& graph, Schedule schedule, const Merger& merger) {
  const List<int> readers = count_readers(graph, schedule);
  KernelList kernels(std::make_move_iterator(schedule.kernels.begin()),
                     std::make_move_iterator(schedule.kernels.end()));
  for (auto next = kernels.begin(); next != kernels.end();)
    next = Neighbourhood(schedule.storage, readers, merger).merge_from(kernels, next);

  const bool has_merged = kernels.size() < schedule.kernels.size();
  schedule.kernels.assign(std::make_move_iterator(kernels.begin()), std::make_move_iterator(kernels.end()));
  if (has_merged) assign_tiers(schedule);
  return schedule;
}

}  // namespace weft::plan

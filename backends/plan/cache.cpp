// The plan cache: bounded, and the least recently used plan goes first.
#include <list>
#include <unordered_map>

#include "backends/plan/plan.hpp"

namespace weft::plan {
namespace {

constexpr std::size_t most_plans = 512;
// The newest plan stays whatever its size, or a very large step would be planned at every turn.
constexpr std::int64_t most_bytes = 96 << 20;

class Cache {
 public:
  std::shared_ptr<const Plan> find(const Key& key) {
    const std::lock_guard lock(mutex_of(detail::Lock::plans));
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    by_age_.splice(by_age_.end(), by_age_, found->second.age);
    return found->second.plan;
  }

  void insert(const Key& key, const std::shared_ptr<const Plan>& plan) {
    const std::int64_t bytes = plan->bytes + std::ssize(key.words()) * std::int64_t{sizeof(Word)};
    std::list<const Key*> age(1);
    const std::lock_guard lock(mutex_of(detail::Lock::plans));
    const auto [entry, is_new] = entries_.try_emplace(key, Entry{plan, bytes, age.begin()});
    if (!is_new) return;
    age.front() = &entry->first;
    by_age_.splice(by_age_.end(), age);
    bytes_ += bytes;
    while (entries_.size() > most_plans || (bytes_ > most_bytes && entries_.size() > 1)) {
      const auto oldest = entries_.find(*by_age_.front());
      bytes_ -= oldest->second.bytes;
      entries_.erase(oldest);
      by_age_.pop_front();
    }
  }

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::int64_t bytes;
    std::list<const Key*>::iterator age;
  };
  std::unordered_map<Key, Entry, KeyHash> entries_;
  std::list<const Key*> by_age_;
  std::int64_t bytes_ = 0;
};

}  // namespace

std::shared_ptr<const Plan> find_plan(const Snapshot& snapshot, const Device& device) {
  // Never destroyed: at exit, a GPU's driver may be gone before the kernels that plans hold.
  static Cache& cache = *new Cache;
  if (std::shared_ptr<const Plan> plan = cache.find(snapshot.key())) return plan;
  auto plan = std::make_shared<const Plan>(make_plan(snapshot.graph(), device));
  counters.plans_built.fetch_add(1, std::memory_order_relaxed);
  cache.insert(snapshot.key(), plan);
  return plan;
}

}  // namespace weft::plan

#pragma once

#include <list>
#include <unordered_map>

#include "backends/plan/ir/graph.hpp"
#include "core/locks.hpp"

namespace weft::plan {

/// A bounded cache for all threads, in which the least recently used entry goes first. The newest stays whatever its
/// size, or a very large step would be planned at every turn.
template <class T>
class Recent {
 public:
  Recent(std::size_t most_entries, std::int64_t most_bytes) : most_entries_(most_entries), most_bytes_(most_bytes) {}

  /// Two threads may both make an entry. It counts for its `held_bytes`.
  template <class Make>
  std::shared_ptr<const T> get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_of(detail::Lock::plans));
    if (const auto found = entries_.find(key); found != entries_.end()) {
      by_age_.splice(by_age_.end(), by_age_, found->second.age);
      return found->second.value;
    }
    lock.unlock();
    auto value = std::make_shared<const T>(make());
    const std::int64_t bytes = value->held_bytes + std::ssize(key.words()) * std::int64_t{sizeof(detail::Word)};
    std::list<const Key*> age(1);
    lock.lock();
    const auto [entry, is_new] = entries_.try_emplace(key, Entry{value, bytes, age.begin()});
    if (!is_new) return value;
    age.front() = &entry->first;
    by_age_.splice(by_age_.end(), age);
    bytes_ += bytes;
    while (entries_.size() > most_entries_ || (bytes_ > most_bytes_ && entries_.size() > 1)) {
      const auto oldest = entries_.find(*by_age_.front());
      bytes_ -= oldest->second.bytes;
      entries_.erase(oldest);
      by_age_.pop_front();
    }
    return value;
  }

 private:
  struct Entry {
    std::shared_ptr<const T> value;
    std::int64_t bytes;
    std::list<const Key*>::iterator age;
  };
  std::size_t most_entries_;
  std::int64_t most_bytes_, bytes_ = 0;
  std::unordered_map<Key, Entry, KeyHash> entries_;
  std::list<const Key*> by_age_;
};

}  // namespace weft::plan

#pragma once

#include <random>
#include <unordered_map>

#include "backends/plan/ir/graph.hpp"
#include "core/locks.hpp"

namespace weft::plan {

/// A bounded cache for all threads. It drops entries at random: if the least recently used went first, a cycle of
/// shapes that is a little too large would never hit. The newest stays whatever its size, or a very large step would be
/// planned at every turn.
template <class T>
class Cache {
 public:
  Cache(std::size_t most_entries, std::int64_t most_bytes) : most_entries_(most_entries), most_bytes_(most_bytes) {}

  /// Two threads may both make an entry. It counts for its `held_bytes`.
  template <class Make>
  std::shared_ptr<const T> get(const Key& key, const Make& make) {
    std::vector<std::shared_ptr<const T>> dropped;  // Destroyed after the lock is released.
    std::unique_lock lock(mutex_of(detail::Lock::plans));
    if (const auto found = entries_.find(key); found != entries_.end()) {
      found->second.last_use = ++uses_;
      return found->second.value;
    }
    lock.unlock();
    auto value = std::make_shared<const T>(make());
    const std::int64_t bytes = value->held_bytes + std::ssize(key.words()) * std::int64_t{sizeof(detail::Word)};
    lock.lock();
    if (entries_.contains(key)) return value;
    while (!listed_.empty() && (listed_.size() >= most_entries_ || bytes_ + bytes > most_bytes_))
      dropped.push_back(drop_one());
    listed_.reserve(most_entries_);
    listed_.push_back(&*entries_.emplace(key.trimmed(), Entry{value, bytes, ++uses_}).first);
    bytes_ += bytes;
    return value;
  }

  std::int64_t bytes() const {
    const std::lock_guard lock(mutex_of(detail::Lock::plans));
    return bytes_;
  }

 private:
  struct Entry {
    std::shared_ptr<const T> value;
    std::int64_t bytes;
    std::uint64_t last_use;
  };

  std::shared_ptr<const T> drop_one() {
    // What the last few lookups wanted is likely to be part of every step.
    constexpr int recent_uses = 4, most_tries = 8;
    std::size_t place = random_() % listed_.size();
    for (int i = 1; i < most_tries && listed_[place]->second.last_use + recent_uses > uses_; ++i)
      place = random_() % listed_.size();
    Entry entry = std::move(entries_.extract(listed_[place]->first).mapped());
    listed_[place] = listed_.back();
    listed_.pop_back();
    bytes_ -= entry.bytes;
    return std::move(entry.value);
  }

  std::size_t most_entries_;
  std::int64_t most_bytes_, bytes_ = 0;
  std::uint64_t uses_ = 0;
  std::unordered_map<Key, Entry, KeyHash> entries_;
  std::vector<std::pair<const Key, Entry>*> listed_;
  std::minstd_rand random_;
};

}  // namespace weft::plan

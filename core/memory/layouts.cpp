#include "core/memory/layouts.hpp"

#include <algorithm>
#include <atomic>

#include <weft/backend.hpp>

#include "core/error.hpp"
#include "core/locks.hpp"
#include "core/memory/pool.hpp"

namespace weft {
namespace {

constinit std::atomic<std::int64_t> laid_out_bytes = 0, most_laid_out_bytes = std::int64_t{1} << 30;

/// Null if it would pass the limit, or if there is no memory: a kernel can do without.
std::shared_ptr<void> room_for_layout(std::int64_t bytes) {
  try {
    if ((laid_out_bytes += bytes) <= most_laid_out_bytes) {
      return {detail::take_block(bytes), [bytes](void* block) {
                detail::return_block(block, bytes);
                laid_out_bytes -= bytes;
              }};
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  laid_out_bytes -= bytes;
  return nullptr;
}

}  // namespace

std::shared_ptr<const void> detail::Layouts::find(const LayoutKey& key, std::int64_t bytes, std::int64_t most_bytes,
                                                  const std::function<void(void*)>& make) {
  // A weight may be read in a few parts, and a dataset in ever new ones.
  constexpr std::size_t most_entries = 16;
  std::unique_lock lock(mutex_of(Lock::layouts));
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) {
    if (entries_.size() >= most_entries) entries_.erase(std::ranges::min_element(entries_, {}, &Entry::bytes));
    entries_.push_back({key, nullptr, 0});
    return nullptr;
  }
  if (entry->elements) return entry->elements;
  lock.unlock();
  std::shared_ptr<void> elements = room_for_layout(bytes);
  if (!elements) return nullptr;
  make(elements.get());
  lock.lock();
  std::erase_if(entries_, [&](const Entry& other) { return other.key == key; });
  std::int64_t total = bytes;
  for (const Entry& other : entries_) total += other.bytes;
  for (; total > most_bytes && !entries_.empty(); entries_.erase(entries_.begin())) total -= entries_.front().bytes;
  entries_.push_back({key, elements, bytes});
  return elements;
}

std::int64_t detail::layout_bytes() { return laid_out_bytes; }

void set_weight_cache_limit(std::int64_t bytes) {
  if (bytes < 0) detail::fail("set_weight_cache_limit", "expected 0 bytes or more, got {}", bytes);
  most_laid_out_bytes = bytes;
}

}  // namespace weft

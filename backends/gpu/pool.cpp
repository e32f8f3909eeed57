#include "backends/gpu/pool.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/gpu/traffic.hpp"
#include "core/error.hpp"
#include "core/graph/types.hpp"
#include "core/setting.hpp"

namespace weft::gpu {
namespace {

/// Without pooling, a memory checker sees where each buffer ends and when it is fresh.
bool is_pooling() {
  static const bool is_on = detail::setting("WEFT_GPU_POOL") != "off";
  return is_on;
}

/// Eight sizes to each power of two, so that similar requests share blocks and little is wasted.
std::int64_t capacity_for(std::int64_t bytes) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
  const std::int64_t step = is_pooling() ? std::clamp<std::int64_t>(power / 8, 256, 16 << 20) : 4;
  return std::max(detail::divide_up(bytes, step) * step, step);
}

}  // namespace

Memory::Memory(Pool& pool, std::int64_t bytes)
    : pool_(pool), capacity_(capacity_for(bytes)), pointer_(pool.take(capacity_)) {}

Memory::Memory(Pool& pool, const void* host, std::int64_t bytes) : Memory(pool, bytes) {
  if (bytes == 0) return;
  pool.runtime_.upload(pointer_, host, bytes);
  ++counted.uploads;
}

Memory::~Memory() { pool_.give_back(pointer_, capacity_); }

void Memory::download(void* host, std::int64_t bytes) const {
  if (brought_back_) std::memcpy(host, &*brought_back_, bytes);
  if (brought_back_ || bytes == 0) return;
  pool_.runtime_.download(host, pointer_, bytes);
  ++counted.downloads;
  ++counted.waits;
}

Readback Memory::bring_back(std::int64_t bytes) {
  ++counted.downloads;
  return {&brought_back_.emplace(), pointer_, bytes};
}

Pointer Pool::take(std::int64_t capacity) {
  const std::lock_guard lock(mutex_);
  Pointer pointer = 0;
  if (const auto found = idle_.find(capacity); found != idle_.end()) {
    pointer = found->second;
    idle_.erase(found);
    idle_bytes_ -= capacity;
  } else if (capacity <= device_bytes_ - used_bytes_) {  // Some drivers would promise more than there is.
    ++counted.allocations;
    if (capacity <= device_bytes_ - used_bytes_ - idle_bytes_) pointer = runtime_.allocate(capacity);
    if (pointer == 0) {
      release_idle();
      runtime_.wait({});
      pointer = runtime_.allocate(capacity);
    }
  }
  if (pointer == 0) {
    detail::fail(runtime_.name(), "expected {} bytes of device memory, got out of memory with {} of {} bytes in use",
                 capacity, used_bytes_, device_bytes_);
  }
  used_bytes_ += capacity;
  return pointer;
}

void Pool::give_back(Pointer pointer, std::int64_t capacity) noexcept {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= capacity;
  const std::int64_t most_idle = is_pooling() ? device_bytes_ / 2 : 0;
  if (capacity > most_idle) return runtime_.release(pointer);
  // Sizes that are no longer asked for must not crowd out the ones that are.
  if (idle_bytes_ + capacity > most_idle) release_idle();
  idle_.emplace(capacity, pointer);
  idle_bytes_ += capacity;
}

void Pool::release_idle() noexcept {
  for (const auto& [capacity, pointer] : idle_) runtime_.release(pointer);
  idle_.clear();
  idle_bytes_ = 0;
}

}  // namespace weft::gpu

// Device memory, pooled: drivers allocate slowly, and may stall the queue to do it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "backends/gpu/runtime/runtime.hpp"
#include "backends/plan/device.hpp"

namespace weft::gpu {

class Pool;

/// Memory that goes back to its pool. It can be reused at once, since its next user is queued behind its last.
class Memory : public detail::DeviceMemory {
 public:
  /// Uninitialised, and padded to whole words. Throws an Error if the device has no room.
  Memory(Pool& pool, std::int64_t bytes);
  /// A copy of the host's bytes.
  Memory(Pool& pool, const void* host, std::int64_t bytes);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() override;

  Pointer pointer() const { return pointer_; }
  void download(void* host, std::int64_t bytes) const override;
  /// For a scalar that will not change again. Once it has been waited for, `download` needs no device.
  Readback bring_back(std::int64_t bytes);

 private:
  Pool& pool_;
  std::int64_t capacity_;
  Pointer pointer_;
  std::optional<detail::Word> brought_back_;
};

class Pool {
 public:
  explicit Pool(const Runtime& runtime) : runtime_(runtime), device_bytes_(runtime.memory_bytes()) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { release_idle(); }

 private:
  friend class Memory;
  Pointer take(std::int64_t capacity);
  void give_back(Pointer pointer, std::int64_t capacity) noexcept;
  void release_idle() noexcept;

  const Runtime& runtime_;
  const std::int64_t device_bytes_;
  std::mutex mutex_;
  std::multimap<std::int64_t, Pointer> idle_;
  std::int64_t idle_bytes_ = 0, used_bytes_ = 0;
};

}  // namespace weft::gpu

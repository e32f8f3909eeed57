// The memory behind evaluated tensors and kernels' scratch space.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include <weft/backend.hpp>

#include "core/memory/layouts.hpp"
#include "core/memory/pool.hpp"
#include "core/memory/recycling.hpp"

namespace weft::detail {

/// A buffer's copy on a GPU, defined by the backend that owns it.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual void download(void* host, std::int64_t bytes) const = 0;
};

/// Dense row-major elements on the host, on a device or on both. Written by the plan that made it, and later only
/// by one to which it is given: see may_be_written.
class Buffer {
 public:
  /// Uninitialised host memory from a bounded pool, aligned to 64 bytes. Throws an Error if there is none.
  explicit Buffer(std::int64_t bytes);
  /// The caller's memory, kept alive by `owner`. It has no slack and only its elements' alignment.
  Buffer(const void* data, std::int64_t bytes, std::shared_ptr<const void> owner);
  Buffer(Backend backend, std::unique_ptr<DeviceMemory> memory, std::int64_t bytes);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return is_borrowed_; }

  /// Whether a parameter, a buffer or an optimiser holds it, and whether another library can write to it. Whichever of
  /// the two comes second takes a copy.
  std::atomic<bool> is_state = false, is_lent = false;

  /// Downloads on first use if the elements are only on a device.
  void* host() {
    void* data = host_.load(std::memory_order_acquire);
    return data != nullptr ? data : download();
  }
  template <class T>
  T* as() {
    return static_cast<T*>(host());
  }

  /// See Layouts::find. Always null for memory that others may write to.
  std::shared_ptr<const void> laid_out(const LayoutKey& key, std::int64_t bytes,
                                       const std::function<void(void*)>& make) {
    return is_borrowed_ || is_lent ? nullptr : layouts_.find(key, bytes, 3 * bytes_, make);
  }
  void prepare_for_writing() { layouts_.forget(); }

  /// For borrowed memory: moves on to as many bytes elsewhere.
  void point_at(void* data) { host_.store(data, std::memory_order_relaxed); }
  bool is_only_on(Backend backend);

  /// The copy on `backend`'s device; `upload` makes it from the host's on first use.
  DeviceMemory& on_device(Backend backend, const std::function<std::unique_ptr<DeviceMemory>(const void*)>& upload);

 private:
  void* download();

  std::int64_t bytes_;
  bool is_borrowed_ = false;
  std::atomic<void*> host_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::mutex mirror_mutex_;
  std::array<std::unique_ptr<DeviceMemory>, 2> mirrors_;
  Layouts layouts_;
};
using BufferPtr = std::shared_ptr<Buffer>;

template <class... Arguments>
BufferPtr make_buffer(Arguments&&... arguments) {
  return std::allocate_shared<Buffer>(Recycling<Buffer>(), std::forward<Arguments>(arguments)...);
}

/// Whether nothing but the caller's `holders` would see a kernel of that backend write to it.
inline bool may_be_written(const BufferPtr& buffer, Backend backend, int holders = 1) {
  return buffer.use_count() == holders && !buffer->is_borrowed() && !buffer->is_lent && buffer->is_only_on(backend);
}

/// On the host.
BufferPtr copy_of(Buffer& source);

/// One task's working memory: uninitialised, and aligned to 64 bytes. Throws an Error if there is none.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <class T>
  T* as() const {
    return static_cast<T*>(block_.memory);
  }

 private:
  std::int64_t bytes_;
  ScratchBlock block_;
};

std::int64_t live_bytes();
std::int64_t peak_bytes();
void reset_peak_live_bytes();

}  // namespace weft::detail

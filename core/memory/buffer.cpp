#include "core/memory/buffer.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

constinit std::atomic<std::int64_t> live = 0;
constinit std::atomic<std::int64_t> peak = 0;

void count_bytes(std::int64_t bytes) {
  const std::int64_t now = live.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  std::int64_t highest = peak.load(std::memory_order_relaxed);
  while (now > highest && !peak.compare_exchange_weak(highest, now, std::memory_order_relaxed)) {
  }
}

std::size_t mirror_of(Backend backend) { return backend == Backend::cuda ? 1 : 0; }

}  // namespace

Buffer::Buffer(std::int64_t bytes) : bytes_(bytes), host_(take_block(bytes)) { count_bytes(bytes); }

// An empty span may have no address, and a null host_ would mean "on a device".
Buffer::Buffer(const void* data, std::int64_t bytes, std::shared_ptr<const void> owner)
    : bytes_(bytes), is_borrowed_(true), host_(bytes > 0 ? const_cast<void*>(data) : this), owner_(std::move(owner)) {}

Buffer::Buffer(Backend backend, std::unique_ptr<DeviceMemory> memory, std::int64_t bytes) : bytes_(bytes) {
  mirrors_[mirror_of(backend)] = std::move(memory);
  count_bytes(bytes);
}

Buffer::~Buffer() {
  if (is_borrowed_) return;
  if (void* block = host_.load(std::memory_order_relaxed)) return_block(block, bytes_);
  live.fetch_sub(bytes_, std::memory_order_relaxed);
}

BufferPtr copy_of(Buffer& source) {
  auto copy = std::make_shared<Buffer>(source.bytes());
  std::copy_n(source.as<std::byte>(), source.bytes(), copy->as<std::byte>());
  return copy;
}

bool Buffer::is_only_on(Backend backend) {
  const std::lock_guard lock(mirror_mutex_);
  const bool is_on_gpu = backend == Backend::opencl || backend == Backend::cuda;
  const int copies = (host_ != nullptr ? 1 : 0) + (mirrors_[0] ? 1 : 0) + (mirrors_[1] ? 1 : 0);
  return copies == 1 && (is_on_gpu ? mirrors_[mirror_of(backend)] != nullptr : host_ != nullptr);
}

void* Buffer::download() {
  const std::lock_guard lock(mirror_mutex_);
  if (void* data = host_.load(std::memory_order_relaxed)) return data;
  void* block = take_block(bytes_);
  try {
    (mirrors_[0] ? mirrors_[0] : mirrors_[1])->download(block, bytes_);
  } catch (...) {
    return_block(block, bytes_);
    throw;
  }
  host_.store(block, std::memory_order_release);
  return block;
}

DeviceMemory& Buffer::on_device(Backend backend,
                                const std::function<std::unique_ptr<DeviceMemory>(const void*)>& upload) {
  std::unique_ptr<DeviceMemory>& mirror = mirrors_[mirror_of(backend)];
  std::unique_lock lock(mirror_mutex_);
  if (mirror) return *mirror;
  lock.unlock();
  const void* elements = host();
  lock.lock();
  if (!mirror) mirror = upload(elements);
  return *mirror;
}

Scratch::Scratch(std::int64_t bytes) : bytes_(bytes), block_(take_scratch(bytes)) { count_bytes(bytes); }

Scratch::~Scratch() {
  return_scratch(block_);
  live.fetch_sub(bytes_, std::memory_order_relaxed);
}

std::int64_t live_bytes() { return live.load(std::memory_order_relaxed); }
std::int64_t peak_bytes() { return peak.load(std::memory_order_relaxed); }
void reset_peak_live_bytes() { peak.store(live_bytes(), std::memory_order_relaxed); }

}  // namespace weft::detail

// Runs recipes on a Runtime.
#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/gpu/pool.hpp"
#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

/// Compiled kernels by source. Sizes are arguments, so plans for many shapes share one.
class KernelCache {
 public:
  std::shared_ptr<const Kernel> get(const Runtime& runtime, const std::string& source);
  std::vector<std::string> sources();

 private:
  static constexpr std::size_t capacity = 4096;  // Past it, those that no plan holds are dropped.
  struct Entry {
    std::mutex mutex;
    std::shared_ptr<const Kernel> kernel;
  };
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Entry>> kernels_;
};

/// One backend's runtime, memory and kernels. What plan::Device also has means the same here.
class Queue {
 public:
  Queue(Backend backend, std::unique_ptr<Runtime> runtime)
      : backend_(backend), runtime_(std::move(runtime)), pool_(*runtime_) {}

  const Runtime& runtime() const { return *runtime_; }
  std::vector<std::string> sources() { return cache_.sources(); }

  plan::Launch prepare(Recipe recipe);
  plan::BufferPtr allocate(std::int64_t bytes);
  void run(const std::function<void()>& launches);
  /// The buffer's copy on the device, uploaded if it has none.
  Memory& memory_of(plan::Buffer& buffer);
  void bring_back(plan::Buffer& buffer);
  void wait(std::span<const Readback> readbacks = {});

 private:
  struct Prepared;
  void launch(const Prepared& prepared, const plan::Bindings& bindings);
  void clear(Pointer memory, std::int64_t bytes);
  Pointer report();

  Backend backend_;
  std::unique_ptr<Runtime> runtime_;
  Pool pool_;
  KernelCache cache_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Memory>> clean_reports_;  // BadIndexes that are still all 0.
};

}  // namespace weft::gpu

// The cpu backend's threads. TBB stays behind this header.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace weft::cpu {

void run_tasks(std::int64_t count, void (*run)(const void* context, std::int64_t task), const void* context);

/// Calls `launches`, whose kernels then share one team of threads.
void with_threads(const std::function<void()>& launches);

/// For tests of how work is cut. While a thread has one, it is told of that many threads, whatever the machine has.
struct TaskProbe {
  int threads;
  std::vector<std::int64_t> counts = {};  ///< The tasks of each parallel_for that the thread starts.
};
inline constinit thread_local TaskProbe* task_probe = nullptr;

/// How many threads run tasks. It may choose only among ways that give the same bits.
int thread_count();

/// Calls task(0) ... task(count - 1) on any threads, and rethrows what one throws. A lone task runs on the calling
/// thread. partition.hpp says how many tasks to make.
template <class Task>
void parallel_for(std::int64_t count, const Task& task) {
  if (task_probe != nullptr) task_probe->counts.push_back(count);
  if (count == 1) return task(std::int64_t{0});
  run_tasks(count, [](const void* context, std::int64_t i) { (*static_cast<const Task*>(context))(i); }, &task);
}

}  // namespace weft::cpu

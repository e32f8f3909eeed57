// The cpu backend's threads. TBB stays behind this header.
#pragma once

#include <cstdint>

namespace weft::cpu {

void run_tasks(std::int64_t count, void (*run)(const void* context, std::int64_t task), const void* context);

/// Calls task(0) ... task(count - 1) on any threads, and rethrows what one throws. One task runs on the calling
/// thread. Cut work by its size, never by the number of threads, so that results are repeatable.
template <class Task>
void parallel_for(std::int64_t count, const Task& task) {
  if (count == 1) return task(std::int64_t{0});
  run_tasks(count, [](const void* context, std::int64_t i) { (*static_cast<const Task*>(context))(i); }, &task);
}

}  // namespace weft::cpu

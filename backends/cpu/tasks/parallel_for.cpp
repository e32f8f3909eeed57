// The parallel_for of users' kernels.
#include <atomic>
#include <exception>

#include "backends/cpu/tasks/threads.hpp"
#include "core/error.hpp"
#include "core/graph/evaluation.hpp"

namespace weft {

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  if (count < 0) detail::fail("parallel_for", "expected a count of at least 0, got {}", count);
  if (!body) detail::fail("parallel_for", "expected a function, got an empty one");
  if (const detail::TaskOrder* order = detail::task_order) {
    for (std::int64_t i = 0; i < count; ++i) body(order->is_reversed ? count - 1 - i : i);
    return;
  }
  // Carried past run_tasks, which would take a std::runtime_error for one of TBB's.
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  cpu::parallel_for(count, [&](std::int64_t i) {
    try {
      if (!has_failed.load(std::memory_order_relaxed)) body(i);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void parallel_for(std::int64_t count, std::int64_t grain, const std::function<void(std::int64_t, std::int64_t)>& body) {
  if (grain < 1) detail::fail("parallel_for", "expected a grain of at least 1, got {}", grain);
  if (!body) detail::fail("parallel_for", "expected a function, got an empty one");
  parallel_for(count <= 0 ? count : (count - 1) / grain + 1,
               [&](std::int64_t task) { body(task * grain, task * grain + std::min(grain, count - task * grain)); });
}

}  // namespace weft

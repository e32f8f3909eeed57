#include "backends/cpu/parallel.hpp"

#include <tbb/blocked_range.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <charconv>
#include <cstdlib>
#include <memory>
#include <mutex>

#include <weft/backend.hpp>

#include "core/error.hpp"

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WEFT_THREAD_SANITIZER
#endif
#endif

namespace weft {
namespace {

// An order between threads that TBB provides, but in code that ThreadSanitizer cannot see.
struct Handover {
#ifdef WEFT_THREAD_SANITIZER
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

// An arena of weft's own leaves the program's other uses of TBB alone. Null stands for one thread.
using Arena = std::shared_ptr<tbb::task_arena>;

Arena make_arena(int count) {
  // TBB starts no more workers than there are cores, and says so on standard error if asked to.
  count = std::min(count, tbb::info::default_concurrency());
  return count > 1 ? std::make_shared<tbb::task_arena>(count) : nullptr;
}

int count_from_environment() {
  const char* setting = std::getenv("WEFT_NUM_THREADS");
  const std::string_view text = setting != nullptr ? setting : "";
  if (text.empty()) return tbb::info::default_concurrency();
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1) {
    detail::fail("WEFT_NUM_THREADS", "expected a whole number of at least 1, got ", text);
  }
  return count;
}

struct Threads {
  std::mutex mutex;
  std::optional<Arena> arena;
};

// Never destroyed, so that destructors of static objects can still evaluate.
Threads& threads() {
  static Threads& instance = *new Threads;
  return instance;
}

Arena current_arena() {
  const std::lock_guard lock(threads().mutex);
  if (!threads().arena) threads().arena = make_arena(count_from_environment());
  return *threads().arena;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1) detail::fail("set_num_threads", "expected at least 1, got ", count);
  Arena arena = make_arena(count);
  const std::lock_guard lock(threads().mutex);
  threads().arena = std::move(arena);
}

void cpu::run_tasks(std::int64_t count, void (*run)(const void* context, std::int64_t task), const void* context) {
  // The two closures are exempt from ThreadSanitizer, since they read their captures before the handover.
  Handover start, finish;
  const auto run_range = [&](const tbb::blocked_range<std::int64_t>& tasks) __attribute__((no_sanitize("thread"))) {
    start.take();
    for (std::int64_t task = tasks.begin(); task < tasks.end(); ++task) run(context, task);
    finish.give();
  };
  const tbb::blocked_range<std::int64_t> all(0, count);
  const Arena arena = current_arena();
  if (!arena) return run_range(all);
  start.give();
  arena->execute([&]() __attribute__((no_sanitize("thread"))) {
    start.take();
    // Its own context: a cancelled task group of the caller's must not cut a kernel short.
    tbb::task_group_context own(tbb::task_group_context::isolated);
    tbb::parallel_for(all, run_range, own);
    finish.give();
  });
  finish.take();
}

}  // namespace weft

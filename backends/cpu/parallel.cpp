#include "backends/cpu/parallel.hpp"

#include <tbb/blocked_range.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include <weft/backend.hpp>

#include "core/error.hpp"
#include "core/headroom.hpp"
#include "core/log.hpp"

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

// Takes one handover for a scope, and gives the other at its end, also if a task throws.
class Between {
 public:
  Between(Handover& taken, Handover& given) : given_(given) { taken.take(); }
  Between(const Between&) = delete;
  Between& operator=(const Between&) = delete;
  ~Between() { given_.give(); }

 private:
  Handover& given_;
};

// 0 for all cores.
int count_from_environment() {
  const char* setting = std::getenv("WEFT_NUM_THREADS");
  const std::string_view text = setting != nullptr ? setting : "";
  if (text.empty()) return 0;
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1) {
    detail::fail("WEFT_NUM_THREADS", "expected a whole number of at least 1, got ", text);
  }
  return count;
}

// An arena of weft's own leaves the program's other uses of TBB alone. Null stands for one thread.
using Arena = std::shared_ptr<tbb::task_arena>;

class Threads {
 public:
  // Never destroyed, so that destructors of static objects can still evaluate.
  static Threads& instance() {
    static Threads& threads = *new Threads;
    return threads;
  }

  void set_count(int count) {
    const std::lock_guard lock(mutex_);
    wanted_ = count;
    arena_.reset();
  }

  // TBB starts itself and its workers on demand, and hangs or aborts if memory runs out meanwhile. So until all of
  // them are up, work stays on the calling thread unless there is room for the rest.
  Arena arena() {
    const std::lock_guard lock(mutex_);
    if (!wanted_) wanted_ = count_from_environment();
    if (*wanted_ == 1) return nullptr;
    if (!arena_) {
      if (!has_room_for(1)) return nullptr;
      // TBB starts no more workers than there are cores, and says so on standard error if asked to.
      const int cores = tbb::info::default_concurrency();
      workers_ = (*wanted_ == 0 ? cores : std::min(*wanted_, cores)) - 1;
      arena_ = std::make_shared<tbb::task_arena>(workers_ + 1);
    }
    return workers_ > 0 && has_room_for(workers_ - running_workers_) ? arena_ : nullptr;
  }

  void note_worker() {
    static constinit thread_local bool is_counted = false;
    if (!std::exchange(is_counted, true)) ++running_workers_;
  }

 private:
  bool has_room_for(int workers) {
    // A stack, and the 64 MB that glibc reserves for each thread's heap.
    constexpr std::size_t bytes_per_worker = std::size_t{80} << 20;
    if (workers <= 0 || detail::can_map(static_cast<std::size_t>(workers) * bytes_per_worker)) return true;
    if (!std::exchange(has_warned_, true)) {
      detail::log_warning(
          "the memory limit leaves no room to start threads, so kernels run on one; see WEFT_NUM_THREADS");
    }
    return false;
  }

  std::mutex mutex_;
  std::optional<int> wanted_;
  Arena arena_;
  int workers_ = 0;
  std::atomic<int> running_workers_ = 0;
  bool has_warned_ = false;
};

// Tells the program's threads, which may also run each other's tasks, from TBB's workers.
constinit thread_local bool is_caller = false;

}  // namespace

void set_num_threads(int count) {
  if (count < 1) detail::fail("set_num_threads", "expected at least 1, got ", count);
  Threads::instance().set_count(count);
}

void cpu::run_tasks(std::int64_t count, void (*run)(const void* context, std::int64_t task), const void* context) {
  is_caller = true;
  // The two closures are exempt from ThreadSanitizer, since they read their captures before the handover.
  Handover start, finish;
  const auto run_range = [&](const tbb::blocked_range<std::int64_t>& tasks) __attribute__((no_sanitize("thread"))) {
    const Between scope(start, finish);
    if (!is_caller) Threads::instance().note_worker();
    for (std::int64_t task = tasks.begin(); task < tasks.end(); ++task) run(context, task);
  };
  const tbb::blocked_range<std::int64_t> all(0, count);
  const Arena arena = Threads::instance().arena();
  if (!arena) return run_range(all);
  // Isolated, so that a cancelled task group of the caller's does not cut a kernel short. It also takes the caller's
  // rounding and denormal modes along; tasks would otherwise get those of whichever thread first used the arena.
  tbb::task_group_context own(tbb::task_group_context::isolated, tbb::task_group_context::fp_settings);
  start.give();
  try {
    arena->execute([&]() __attribute__((no_sanitize("thread"))) {
      const Between scope(start, finish);
      tbb::parallel_for(all, run_range, own);
    });
  } catch (const Error&) {
    finish.take();
    throw;
  } catch (const std::runtime_error& error) {
    detail::fail("eval", "expected TBB to start its threads, got: ", error.what());
  }
  finish.take();
}

}  // namespace weft

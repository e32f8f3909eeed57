#include "backends/cpu/tasks/threads.hpp"

#include <pthread.h>
#include <tbb/blocked_range.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <charconv>
#include <memory>
#include <utility>

#include <weft/backend.hpp>

#include "backends/cpu/tasks/quota.hpp"
#include "core/error.hpp"
#include "core/graph/evaluation.hpp"
#include "core/locks.hpp"
#include "core/log.hpp"
#include "core/memory/headroom.hpp"
#include "core/setting.hpp"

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
  const std::string_view text = detail::setting("WEFT_NUM_THREADS");
  if (text.empty()) return 0;
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1) {
    detail::fail("WEFT_NUM_THREADS", "expected a whole number of at least 1, got {}", text);
  }
  return count;
}

using Arena = std::shared_ptr<tbb::task_arena>;

class Threads {
 public:
  // Never destroyed, so that destructors of static objects can still evaluate.
  static Threads& instance() {
    static Threads& threads = *new Threads;
    return threads;
  }

  void set_count(int count) {
    const std::lock_guard lock(mutex());
    wanted_ = count;
    team_ = 0;
  }

  // TBB starts itself and its workers on demand, and hangs or aborts if memory runs out meanwhile. So until all of
  // them are up, work stays on the calling thread unless there is room for the rest.
  int count() {
    const std::lock_guard lock(mutex());
    if (!wanted_) wanted_ = count_from_environment();
    if (*wanted_ == 1 || has_lost_workers_) return 1;
    if (team_ == 0) {
      if (!has_room_for(1)) return 1;
      // TBB starts no more workers than there are cores, and says so on standard error if asked to.
      const int cores = tbb::info::default_concurrency();
      team_ = std::min(*wanted_ == 0 ? cpu::cpu_quota().value_or(cores) : *wanted_, cores);
    }
    if (team_ == 1 || !has_room_for(team_ - 1 - running_workers_)) return 1;
    has_workers_ = true;
    return team_;
  }

  // Shared by the evaluations that are under way, and gone with the last: tbb::finalize fails while an arena lives.
  Arena arena(int threads) {
    const std::lock_guard lock(mutex());
    Arena arena = arena_.lock();
    if (!arena || arena->max_concurrency() != threads) arena_ = arena = std::make_shared<tbb::task_arena>(threads);
    return arena;
  }

  void note_worker() {
    static constinit thread_local bool is_counted = false;
    if (!std::exchange(is_counted, true)) ++running_workers_;
  }

 private:
  // A forked child has none of the workers, and inherits TBB's locks as they held them.
  Threads() {
    pthread_atfork(nullptr, nullptr, [] { instance().has_lost_workers_ = instance().has_workers_; });
  }

  static std::mutex& mutex() { return detail::mutex_of(detail::Lock::threads); }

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

  std::optional<int> wanted_;
  int team_ = 0;  ///< The threads that `wanted_` comes to; 0 until that is needed.
  std::weak_ptr<tbb::task_arena> arena_;
  std::atomic<int> running_workers_ = 0;
  bool has_warned_ = false, has_workers_ = false, has_lost_workers_ = false;
};

// Tells the program's threads, which may also run each other's tasks, from TBB's workers.
constinit thread_local bool is_caller = false;
// Where this thread's evaluation keeps an arena from one kernel to the next.
constinit thread_local Arena* held_arena = nullptr;

}  // namespace

void set_num_threads(int count) {
  if (count < 1) detail::fail("set_num_threads", "expected at least 1, got {}", count);
  Threads::instance().set_count(count);
}

int cpu::thread_count() {
  if (task_probe != nullptr) return task_probe->threads;
  return Threads::instance().count();
}

int num_threads() { return detail::task_order != nullptr ? detail::task_order->threads : Threads::instance().count(); }

void cpu::with_threads(const std::function<void()>& launches) {
  struct Holder {
    Arena arena;
    Arena* outer = std::exchange(held_arena, &arena);
    ~Holder() { held_arena = outer; }
  } holder;
  launches();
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
  const int threads = Threads::instance().count();
  if (threads == 1) return run_range(all);
  // Isolated, so that a cancelled task group of the caller's does not cut a kernel short. It also takes the caller's
  // rounding and denormal modes along; tasks would otherwise get those of whichever thread first used the arena.
  tbb::task_group_context own(tbb::task_group_context::isolated, tbb::task_group_context::fp_settings);
  const auto run_all = [&]() __attribute__((no_sanitize("thread"))) {
    const Between scope(start, finish);
    tbb::parallel_for(all, run_range, own);
  };
  start.give();
  try {
    // The caller's arena serves if it is as wide as wanted. Workers take tens of microseconds to find a new one.
    if (tbb::this_task_arena::max_concurrency() == threads) {
      tbb::this_task_arena::isolate(run_all);
    } else {
      const Arena arena = Threads::instance().arena(threads);
      if (held_arena != nullptr) *held_arena = arena;
      arena->execute(run_all);
    }
  } catch (const Error&) {
    finish.take();
    throw;
  } catch (const std::runtime_error& error) {
    detail::fail("eval", "expected TBB to start its threads, got: {}", error.what());
  }
  finish.take();
}

}  // namespace weft

// Timing for the profiler. While nothing records, a Timer costs one load.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

namespace weft::detail {

enum class Phase : std::uint8_t {
  building,
  planning,
  compiling,
  kernel,
  profiling,  ///< The profiler's own work, which is left out of every time.
};

/// What is known of a kernel before it runs: see Profile::Kernel.
struct KernelNote {
  std::string label, kind, stores, ops;
  std::int64_t bytes, flops;
  auto operator<=>(const KernelNote&) const = default;
};

/// How many recordings are under way; -1 until WEFT_PROFILE has been read.
inline constinit std::atomic<int> recordings = -1;
/// Starts the recording that WEFT_PROFILE asks for, once. Says whether any is under way.
bool follow_profile_setting();

inline bool is_profiling() {
  const int count = recordings.load(std::memory_order_relaxed);
  return count != 0 && (count > 0 || follow_profile_setting());
}

/// Gives a phase the time until it is destroyed, less that of the timers inside it on this thread.
class Timer {
 public:
  using Clock = std::chrono::steady_clock;

  Timer() = default;
  explicit Timer(Phase phase, const KernelNote* note = nullptr) { start(phase, note); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() {
    if (is_running_) stop();
  }

  void start(Phase phase, const KernelNote* note = nullptr) {
    if (is_profiling()) run(phase, note);
  }

 private:
  void run(Phase phase, const KernelNote* note);
  void stop() noexcept;

  bool is_running_ = false;
  // Set only once it runs.
  Phase phase_;
  const KernelNote* note_;
  Timer* outer_;
  std::int64_t start_ns_, inner_ns_;
};

}  // namespace weft::detail

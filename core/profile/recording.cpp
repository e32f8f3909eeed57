// Starting and ending recordings, and handing them what the timers measure.
#include "core/profile/recording.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "core/error.hpp"
#include "core/locks.hpp"
#include "core/log.hpp"
#include "core/setting.hpp"

namespace weft {
namespace detail {
namespace {

/// About 100 MB of JSON. A viewer is slow with more.
constexpr std::size_t most_events = 500'000;
/// Ops that follow each other this closely are one event.
constexpr std::int64_t longest_building_gap_ns = 20'000;

constinit thread_local Timer* innermost_timer = nullptr;

std::mutex& profile_mutex() { return mutex_of(Lock::profile); }

std::vector<Recording*>& under_way() {
  static auto& list = *new std::vector<Recording*>;
  return list;
}

int thread_number() {
  static constinit std::atomic<int> count = 0;
  static thread_local const int number = ++count;
  return number;
}

void write_trace_file(std::string_view op, const std::string& path, const Recording& recording) {
  std::ofstream file(path);
  if (file) recording.write_trace(file);
  if (!file.flush()) fail(op, "expected to write {}, got: {}", path, std::strerror(errno));
}

/// The recording of WEFT_PROFILE.
struct WholeRun {
  std::string path;
  pid_t process = getpid();
  Recording recording = {};
};
constinit WholeRun* whole_run = nullptr;

void write_whole_run() {
  if (whole_run->process != getpid()) return;  // A forked child would overwrite its parent's file.
  try {
    const std::lock_guard lock(profile_mutex());
    write_trace_file("WEFT_PROFILE", whole_run->path, whole_run->recording);
  } catch (const std::exception& error) {
    log_warning(error.what());
  }
}

}  // namespace

std::int64_t now_ns() { return std::chrono::nanoseconds(Timer::Clock::now().time_since_epoch()).count(); }

bool follow_profile_setting() {
  const std::lock_guard lock(profile_mutex());
  if (const std::string_view path = setting("WEFT_PROFILE"); recordings < 0 && !path.empty()) {
    // Tried now, so that a wrong path does not cost the run. The program may change its folder later.
    write_trace_file("WEFT_PROFILE", std::string(path), {});
    whole_run = new WholeRun{std::filesystem::absolute(path)};
    under_way().push_back(&whole_run->recording);
    std::atexit(write_whole_run);
  }
  recordings = static_cast<int>(under_way().size());
  return recordings > 0;
}

void Timer::run(Phase phase, const KernelNote* note) {
  // The planning that describes a cached plan is no planning of the program's.
  if (innermost_timer != nullptr && innermost_timer->phase_ == Phase::profiling) return;
  is_running_ = true;
  phase_ = phase;
  note_ = note;
  outer_ = std::exchange(innermost_timer, this);
  inner_ns_ = 0;
  start_ns_ = now_ns();
}

void Timer::stop() noexcept {
  const Event event = {phase_, thread_number(), note_, start_ns_, now_ns()};
  innermost_timer = outer_;
  if (outer_ != nullptr) outer_->inner_ns_ += event.end_ns - start_ns_;
  const std::lock_guard lock(profile_mutex());
  for (Recording* recording : under_way()) {
    try {
      if (start_ns_ >= recording->start_ns) recording->add(event, event.end_ns - start_ns_ - inner_ns_);
    } catch (const std::bad_alloc&) {
      recording->has_dropped_events = true;
    }
  }
}

void Recording::add(Event event, std::int64_t own_ns) {
  phase_ns[static_cast<std::size_t>(event.phase)] += own_ns;
  if (event.note != nullptr) {
    auto& [note, totals] = *kernels.try_emplace(*event.note).first;
    event.note = &note;
    ++totals.calls;
    totals.ns += own_ns;
  }
  if (event.phase == Phase::building && !events.empty()) {
    Event& last = events.back();
    const std::int64_t gap = event.start_ns - last.end_ns;
    if (last.phase == event.phase && last.thread == event.thread && gap >= 0 && gap < longest_building_gap_ns) {
      last.end_ns = event.end_ns;
      return;
    }
  }
  has_dropped_events |= events.size() == most_events;
  if (!has_dropped_events) events.push_back(event);
}

}  // namespace detail

using namespace detail;

ProfileScope::ProfileScope() : recording_(std::make_unique<Recording>()) {
  follow_profile_setting();
  const std::lock_guard lock(profile_mutex());
  under_way().push_back(recording_.get());
  ++recordings;
}

ProfileScope::~ProfileScope() {
  const std::lock_guard lock(profile_mutex());
  std::erase(under_way(), recording_.get());
  --recordings;
}

Profile ProfileScope::report() const {
  const std::lock_guard lock(profile_mutex());
  return recording_->profile();
}

void ProfileScope::write_trace(const std::string& path) const {
  const std::lock_guard lock(profile_mutex());
  write_trace_file("write_trace", path, *recording_);
}

}  // namespace weft

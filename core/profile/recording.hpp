// What a ProfileScope, or WEFT_PROFILE, has seen so far.
#pragma once

#include <array>
#include <map>
#include <vector>

#include <weft/profile.hpp>

#include "core/profile/timer.hpp"

namespace weft::detail {

std::int64_t now_ns();

/// One finished Timer.
struct Event {
  Phase phase;
  int thread;
  const KernelNote* note;
  std::int64_t start_ns, end_ns;
};

/// Guarded by Lock::profile.
struct Recording {
  struct Totals {
    std::int64_t calls = 0, ns = 0;
  };
  /// `own_ns` leaves out the events inside this one.
  void add(Event event, std::int64_t own_ns);
  Profile profile() const;
  /// In Chrome's trace-event format.
  void write_trace(std::ostream& out) const;

  std::int64_t start_ns = now_ns();
  std::array<std::int64_t, static_cast<std::size_t>(Phase::profiling) + 1> phase_ns = {};
  std::map<KernelNote, Totals> kernels;
  /// Their notes are the keys of `kernels`.
  std::vector<Event> events;
  bool has_dropped_events = false;
};

}  // namespace weft::detail

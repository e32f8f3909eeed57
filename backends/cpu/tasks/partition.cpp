#include "backends/cpu/tasks/partition.hpp"

#include <algorithm>

#include "core/graph/types.hpp"

namespace weft::cpu {

// A few for each core, so that those that finish early find more.
constexpr std::int64_t most_tasks = 4 * most_cores;

Interval piece_of(std::int64_t count, std::int64_t pieces, std::int64_t index) {
  const std::int64_t size = count / pieces, larger = count % pieces;
  const std::int64_t first = size * index + std::min(index, larger);
  return {first, first + size + (index < larger ? 1 : 0)};
}

std::int64_t tasks_for(Cycles work) {
  const auto tasks = static_cast<std::int64_t>(std::clamp<double>(work / task_cycles + 0.5, 1, most_tasks));
  // An even count gives two cores equal shares.
  return tasks > 1 ? tasks & ~1 : 1;
}

// The overhead may be about one task's share of the work. Past sixteen tasks it stays at a sixteenth, which is the most
// that two cores pay for the sake of a larger machine.
bool is_worth_cutting(Cycles work, std::int64_t tasks, Cycles overhead) {
  constexpr std::int64_t smallest_share = 16;
  return tasks <= tasks_for(work) && cycles_of(std::min(tasks - 1, smallest_share), overhead) <= work;
}

bool wants_more_tasks(Cycles work, std::int64_t tasks) {
  // Less is over in a few milliseconds on a few cores.
  constexpr Cycles large_work = 1000 * task_cycles;
  return tasks < (work >= large_work ? most_cores : most_cores / 8);
}

// Only for work that could fill a large machine and is far from doing so. That machine must gain eight times the share
// that a small one loses.
bool should_sort_by_destination(Cycles work, std::int64_t tasks, Cycles sorting) {
  return work >= cycles_of(most_tasks, task_cycles) && tasks < most_cores / 4 && wants_more_tasks(work, tasks) &&
         cycles_of(8 * tasks, sorting) <= cycles_of(most_cores, work);
}

std::int64_t parts_worth_cutting(Cycles work, std::int64_t tasks, Cycles overhead, std::int64_t most) {
  std::int64_t parts = std::min({most, detail::divide_up(most_cores, tasks), tasks_for(work) / tasks});
  for (; parts > 1; --parts) {
    const bool is_even = parts * tasks % 2 == 0 || parts == most;
    if (is_even && is_worth_cutting(work, parts * tasks, cycles_of(parts - 1, overhead))) return parts;
  }
  return 1;
}

bool leaves_threads_idle(Cycles work, std::int64_t tasks) { return tasks < tasks_for(work) && tasks < thread_count(); }

std::int64_t shares_worth_cutting(Cycles work, std::int64_t tasks, Cycles overhead, std::int64_t most) {
  const std::int64_t shares = parts_worth_cutting(work, tasks, overhead, most);
  if (shares >= most || !leaves_threads_idle(work, tasks * shares)) return shares;
  return std::min(most, detail::divide_up(std::min<std::int64_t>(thread_count(), tasks_for(work)), tasks));
}

}  // namespace weft::cpu

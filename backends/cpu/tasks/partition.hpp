// How much work makes a task, and how many tasks to make. Every kernel of the cpu backend asks here.
//
// The answers depend on sizes alone, never on the number of threads, so that results have the same bits on any. One
// cut must thus serve two cores and sixty-four: tasks that cost nothing extra are made freely, and those that repeat
// work or need private memory only as far as that stays small beside the work itself.
#pragma once

#include <cstdint>

#include "backends/cpu/tasks/interval.hpp"
#include "backends/cpu/tasks/threads.hpp"

namespace weft::cpu {

/// A rough count of one core's cycles. Within a factor of two is good enough.
using Cycles = double;

/// The least work that repays starting a task.
inline constexpr Cycles task_cycles = 40'000;
/// Reading or writing an element in a stream of them.
inline constexpr Cycles element_cycles = 0.6;
/// Clearing an element of a private copy, and folding it into the total.
inline constexpr Cycles private_element_cycles = 1.5;
/// A multiply-add in a blocked matrix product.
inline constexpr Cycles product_cycles = 1.0 / 24;

/// The cores that large work should be able to use.
inline constexpr std::int64_t most_cores = 64;

/// `count` things of `each` cycles.
constexpr Cycles cycles_of(std::int64_t count, Cycles each) { return static_cast<Cycles>(count) * each; }
/// How many such things make a task.
constexpr std::int64_t items_per_task(Cycles each) { return static_cast<std::int64_t>(task_cycles / each) + 1; }

/// Piece `index` of `count` items in `pieces` of about equal size.
Interval piece_of(std::int64_t count, std::int64_t pieces, std::int64_t index);

/// The tasks for work that costs no more for being cut. At least 1.
std::int64_t tasks_for(Cycles work);

/// Whether `work` should go in that many tasks, if that adds `overhead` in all.
bool is_worth_cutting(Cycles work, std::int64_t tasks, Cycles overhead);

/// `work` is in `tasks` tasks already. Into how many parts, from 1 to `most`, each of those should be cut, if every
/// part after the first adds `overhead` to the whole.
std::int64_t parts_worth_cutting(Cycles work, std::int64_t tasks, Cycles overhead, std::int64_t most);

/// As parts_worth_cutting, for a cut that changes no bits. So it can go further where there are threads left idle.
std::int64_t shares_worth_cutting(Cycles work, std::int64_t tasks, Cycles overhead, std::int64_t most);
/// Whether `work` in that many tasks would leave threads idle. Only cuts that change no bits may ask.
bool leaves_threads_idle(Cycles work, std::int64_t tasks);

/// Whether work that is in `tasks` tasks should take a slower way that makes more: if it is large, or they are very
/// few.
bool wants_more_tasks(Cycles work, std::int64_t tasks);

/// Whether a scatter that private memory lets run in only `tasks` should sort its updates by
/// destination instead. That fills any machine without more of that, but adds `sorting` to the work.
bool should_sort_by_destination(Cycles work, std::int64_t tasks, Cycles sorting);

/// Calls task(some of the items) in parallel, for `items` that are independent and cost `each`.
template <class Task>
void parallel_for(std::int64_t items, Cycles each, const Task& task) {
  const std::int64_t wanted = tasks_for(cycles_of(items, each)), tasks = items < wanted ? items : wanted;
  parallel_for(tasks, [&](std::int64_t i) { task(piece_of(items, tasks, i)); });
}

}  // namespace weft::cpu

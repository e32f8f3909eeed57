// How a tiling's loops are shared out among tasks.
#include <numeric>
#include <utility>

#include "backends/cpu/loops/tiling.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using plan::Action;
using plan::Instruction;

// What one slice should queue: enough to make a task, while a wave's queues stay in the last-level cache.
constexpr std::int64_t queued_updates = 16 << 10;

// What each further part of a loop costs: the hoisted work again, and its private outputs.
Cycles cost_of_a_part(const plan::Program& program, std::span<const Cycles> costs, const Tiling& tiling, int loop) {
  std::vector<bool> is_private(program.output_sizes.size());
  Cycles cost = std::accumulate(costs.begin(), costs.begin() + loop + 1, 0.0);
  for (const Instruction& effect : program.code) {
    if (!plan::is_effect(effect.action) || effect.address.strides[tiling.loops[loop].axis] != 0) continue;
    if (!is_private[effect.buffer]) cost += cycles_of(program.output_sizes[effect.buffer], private_element_cycles);
    is_private[effect.buffer] = true;
  }
  return cost;
}

void cut_into_parts(const plan::Program& program, std::span<const Cycles> costs, Cycles work, Tiling& tiling) {
  // Twice the time on two cores, and the time on all.
  const auto time = [&](Cycles total, std::int64_t parts) {
    const std::int64_t tasks = tiling.ranges * parts;
    return cycles_of(2 * divide_up(tasks, 2) + divide_up(tasks, most_cores), total / static_cast<double>(tasks));
  };
  Cycles best = time(work, 1);
  for (int loop = tiling.shared_loops; loop < std::ssize(tiling.loops); ++loop) {
    const Cycles overhead = cost_of_a_part(program, costs, tiling, loop);
    const std::int64_t turns = tiling.loops[loop].turns;
    const std::int64_t parts = parts_worth_cutting(work, tiling.ranges, overhead, turns);
    // On two cores, two halves of an odd number of turns take as long as the longer.
    const double imbalance = parts == 2 ? static_cast<double>(turns + turns % 2) / static_cast<double>(turns) : 1;
    const Cycles candidate = time((work + cycles_of(parts - 1, overhead)) * imbalance, parts);
    if (parts == 1 || (tiling.cut_loop >= 0 && candidate >= best)) continue;
    best = candidate;
    tiling.cut_loop = loop;
    tiling.parts = parts;
  }
}

// Only for a large scatter that has too few tasks without them.
std::int64_t slices_of(const plan::Program& program, Tiling tiling) {
  const std::int64_t tasks = tiling.ranges * tiling.parts;
  if (tiling.shared_loops == std::ssize(tiling.loops) || tasks * threads_worth_slicing > most_cores) return 0;
  const Loop& loop = tiling.loops[tiling.shared_loops];
  std::int64_t scatters = 0;
  for (const Instruction& effect : program.code) {
    if (!plan::is_effect(effect.action) || effect.address.strides[loop.axis] != 0) continue;
    // Slices of a reduction would add in another order, and queues hold 32-bit offsets.
    if (effect.action != Action::accumulate || !std::in_range<std::int32_t>(program.output_sizes[effect.buffer]))
      return 0;
    ++scatters;
  }
  tiling.slices = 1;
  const std::int64_t wanted = positions_per_slice(tiling) * scatters / queued_updates;
  const std::int64_t slices =
      std::min(wanted, loop.turns / (tiling.cut_loop == tiling.shared_loops ? tiling.parts : 1));
  // With too few turns, the queues would be nearly as large as all the updates.
  return tasks * slices < most_cores || wanted > 16 * slices ? 0 : slices;
}

}  // namespace

void share_out(const plan::Program& program, std::span<const Cycles> costs, Tiling& tiling) {
  const Cycles work = std::accumulate(costs.begin(), costs.end(), 0.0);
  tiling.ranges = std::min(tiling.shared_turns, tasks_for(work));
  cut_into_parts(program, costs, work, tiling);
  tiling.slices = slices_of(program, tiling);
}

std::int64_t positions_per_slice(const Tiling& tiling) {
  std::int64_t positions = divide_up(tiling.shared_turns, tiling.ranges) * tiling.rows * tiling.columns;
  for (int loop = tiling.shared_loops; loop < std::ssize(tiling.loops); ++loop) {
    const std::int64_t turns = divide_up(tiling.loops[loop].turns, loop == tiling.cut_loop ? tiling.parts : 1);
    positions *= divide_up(turns, loop == tiling.shared_loops ? tiling.slices : 1);
  }
  return positions;
}

}  // namespace weft::cpu

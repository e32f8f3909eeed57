#include "backends/cpu/program/tiling.hpp"

#include <numeric>

#include "core/types.hpp"

namespace weft::cpu {

using detail::divide_up;
using plan::Action;
using plan::AxisSet;
using plan::Instruction;
using plan::Program;

namespace {

// Costs are rough counts of cycles. They only have to rank the choices.
constexpr double dispatch_cost = 15;
constexpr double task_cost = 40'000;
constexpr double private_element_cost = 1.5;
constexpr std::int64_t most_ranges = 256;
constexpr int enough_tasks = 8;
constexpr int shortest_run = 8;
constexpr int line_elements = 16;
// So many cache lines stay until the next turn, even at a stride that maps them all to a few sets.
constexpr int few_lanes = 64;

bool has(AxisSet set, int axis) { return (set >> axis & 1) != 0; }

// A short program has few registers, so longer ones still fit the first-level cache.
int most_lanes(const Program& program) {
  if (program.code.size() <= 10) return 1024;
  return program.code.size() <= 40 ? 512 : 256;
}

Tile innermost_tile(const Program& program, int skipped_axis, std::int64_t room) {
  Tile tile;
  for (int axis = static_cast<int>(program.extents.size()) - 1; axis >= 0 && room > 1; --axis) {
    if (axis == skipped_axis) continue;
    const std::int64_t whole = program.extents[axis];
    std::int64_t extent = divide_up(whole, divide_up(whole, room));
    if (tile.empty()) extent = std::min(divide_up(extent, block_lanes) * block_lanes, whole);
    tile.insert(tile.begin(), {axis, static_cast<int>(extent)});
    room = extent == whole ? room / extent : 0;
  }
  return tile;
}

// `inner_axis`, if not -1, stays out of the tile and is looped over last, so that what does not vary along it, as
// a sampler's coordinates across channels, is computed once.
Tiling arrange(const Program& program, int inner_axis, int lanes) {
  Tiling tiling = {.tile = innermost_tile(program, inner_axis, lanes), .loops = {}};
  AxisSet colliding = 0;
  for (int axis = 0; axis < static_cast<int>(program.extents.size()); ++axis) {
    const auto in_tile = std::ranges::find(tiling.tile, axis, &TileAxis::axis);
    const int step = in_tile != tiling.tile.end() ? in_tile->extent : 1;
    if (in_tile != tiling.tile.end()) tiling.tile_axes |= 1U << axis;
    if (step < program.extents[axis]) tiling.loops.push_back({axis, divide_up(program.extents[axis], step), step});
    for (const Instruction& effect : program.code) {
      if (effect.action == Action::accumulate && effect.address.strides[axis] == 0) colliding |= 1U << axis;
    }
  }
  const auto nesting = [&](const Loop& loop) {
    return std::tuple(has(program.reduced, loop.axis), loop.axis == inner_axis, has(colliding, loop.axis));
  };
  std::ranges::stable_sort(tiling.loops, {}, nesting);
  for (int i = 0; i < static_cast<int>(tiling.loops.size()); ++i) {
    const Loop& loop = tiling.loops[i];
    if (has(tiling.tile_axes, loop.axis)) tiling.partial_loop = i;
    if (!has(program.reduced, loop.axis)) ++tiling.unreduced_loops;
    if (nesting(loop) != std::tuple(false, false, false)) continue;
    ++tiling.shared_loops;
    tiling.shared_turns *= loop.turns;
  }
  return tiling;
}

// As in a transpose: each lane has a cache line of its own, which is gone before its neighbours are wanted.
bool misses_cache(const plan::Address& address, const Tiling& tiling) {
  const auto is_far = [&](int axis) { return address.strides[axis] >= line_elements; };
  if (!std::ranges::all_of(tiling.tile, is_far, &TileAxis::axis)) return false;
  return tiling.loops.empty() || is_far(tiling.loops.back().axis) || lanes_of(tiling.tile) > few_lanes;
}

double lane_cost(const Instruction& instruction, const Tiling& tiling) {
  if (instruction.action == Action::map) return detail::is_costly(instruction.opcode) ? 2 : 0.1;
  if (instruction.action == Action::random) return 1;
  if (instruction.action == Action::reduce) return 0.3;
  if (instruction.buffer < 0) return 0.2;
  const Placement placement =
      placement_of(tiling.tile, instruction.address.strides, instruction.action == Action::load);
  if (!instruction.address.registers.empty()) return 1.5;
  if (placement.pattern == Pattern::narrow) return misses_cache(instruction.address, tiling) ? 6 : 1.5;
  return placement.pattern == Pattern::spaced ? 0.6 : 0.3 + 8.0 / placement.run;
}

// Starting a reduction's totals, folding them and writing them out. A short innermost axis is folded lane by lane.
double cost_of_totals(const Program& program, const Tile& tile) {
  const bool is_scalar = has(program.reduced, tile.back().axis) && tile.back().extent < 2 * block_lanes;
  return 4 * dispatch_cost + lanes_of(tile) * (is_scalar ? 4 : 0.5);
}

// The whole kernel's cost at each level.
std::vector<double> costs_by_level(const Program& program, const Tiling& tiling) {
  std::vector<double> costs(tiling.loops.size() + 1);
  for (const Instruction& instruction : program.code) {
    const AxisSet varies = plan::is_effect(instruction.action) ? ~AxisSet{0} : instruction.varies;
    const int lanes = (varies & tiling.tile_axes) != 0 ? lanes_of(tiling.tile) : block_lanes;
    costs[tiling.level_of(varies)] += dispatch_cost + lanes * lane_cost(instruction, tiling);
    if (instruction.action == Action::reduce) costs[tiling.unreduced_loops] += cost_of_totals(program, tiling.tile);
  }
  double turns = 1;
  for (std::size_t loop = 0; loop < tiling.loops.size(); ++loop) {
    turns *= static_cast<double>(tiling.loops[loop].turns);
    costs[loop + 1] *= turns;
  }
  return costs;
}

double sum_of(std::span<const double> costs) { return std::accumulate(costs.begin(), costs.end(), 0.0); }

// What each further part of a loop costs: the hoisted work again, and its private outputs.
double cost_of_a_part(const Program& program, const Tiling& tiling, const std::vector<double>& costs, int loop) {
  std::vector<bool> is_private(program.output_sizes.size());
  double cost = sum_of(std::span(costs).first(loop + 1));
  for (const Instruction& effect : program.code) {
    if (!plan::is_effect(effect.action) || effect.address.strides[tiling.loops[loop].axis] != 0) continue;
    if (!is_private[effect.buffer])
      cost += private_element_cost * static_cast<double>(program.output_sizes[effect.buffer]);
    is_private[effect.buffer] = true;
  }
  return cost;
}

void share_out(const Program& program, Tiling& tiling) {
  const std::vector<double> costs = costs_by_level(program, tiling);
  const double total = sum_of(costs);
  const auto worthwhile = static_cast<std::int64_t>(std::clamp<double>(total / task_cost, 1, most_ranges));
  // An even count keeps two cores level.
  tiling.ranges = std::min(tiling.shared_turns, worthwhile > 1 ? worthwhile & ~1 : 1);
  if (tiling.ranges >= enough_tasks) return;

  // The time on two cores, and with less weight on eight.
  const auto time = [&](double work, int parts) {
    const std::int64_t tasks = tiling.ranges * parts;
    return work / static_cast<double>(tasks) * static_cast<double>(2 * divide_up(tasks, 2) + divide_up(tasks, 8));
  };
  double best = time(total, 1);
  for (int loop = tiling.shared_loops; loop < static_cast<int>(tiling.loops.size()); ++loop) {
    const double extra = cost_of_a_part(program, tiling, costs, loop);
    const std::int64_t turns = tiling.loops[loop].turns;
    for (int parts = 2; parts <= std::min<std::int64_t>({enough_tasks, turns, worthwhile / tiling.ranges}); ++parts) {
      const double imbalance = static_cast<double>(divide_up(turns, parts) * parts) / static_cast<double>(turns);
      const double candidate = time((total + extra * (parts - 1)) * imbalance, parts);
      if (candidate >= best) continue;
      best = candidate;
      tiling.cut_loop = loop;
      tiling.parts = parts;
    }
  }
}

}  // namespace

int lanes_of(const Tile& tile) {
  int lanes = 1;
  for (const TileAxis& axis : tile) lanes *= axis.extent;
  return lanes;
}

Placement placement_of(const Tile& tile, const std::vector<std::int64_t>& strides, bool is_load) {
  const int lanes = lanes_of(tile);
  if (lanes == 1) return {Pattern::runs, 1};
  const std::int64_t spacing = strides[tile.back().axis];
  int run = 1;
  for (auto axis = tile.rbegin(); axis != tile.rend() && strides[axis->axis] == spacing * run; ++axis)
    run *= axis->extent;
  if (spacing >= 2 && spacing <= 4 && run == lanes) return {Pattern::spaced, static_cast<int>(spacing)};
  if (run < std::min(shortest_run, lanes) || spacing > 1 || (spacing == 0 && !is_load)) return {Pattern::narrow, 1};
  return {spacing == 1 ? Pattern::runs : Pattern::repeats, run};
}

int Tiling::level_of(AxisSet varies) const {
  int level = static_cast<int>(loops.size());
  while (level > 0 && !has(varies, loops[level - 1].axis)) --level;
  return level;
}

Tiling choose_tiling(const Program& program) {
  Tiling best = arrange(program, -1, most_lanes(program));
  // Another order reads memory in more streams, so it has to win clearly.
  double best_cost = 0.85 * sum_of(costs_by_level(program, best));
  for (int axis = 0; axis < static_cast<int>(program.extents.size()) && program.extents.size() > 1; ++axis) {
    for (const int lanes : {most_lanes(program), few_lanes}) {
      Tiling candidate = arrange(program, axis, lanes);
      const double cost = sum_of(costs_by_level(program, candidate));
      if (cost >= best_cost) continue;
      best_cost = cost;
      best = std::move(candidate);
    }
  }
  share_out(program, best);
  return best;
}

}  // namespace weft::cpu

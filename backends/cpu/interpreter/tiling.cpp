#include "backends/cpu/interpreter/tiling.hpp"

#include <numeric>

#include "backends/cpu/compiled_loop.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu {

using detail::divide_up;
using plan::Action;
using plan::AxisSet;
using plan::Instruction;
using plan::Program;

namespace {

// Calling a precompiled loop.
constexpr Cycles call_cycles = 15;
// What an instruction takes for each lane.
constexpr Cycles cheap_map_cycles = 0.1, costly_map_cycles = 2, random_cycles = 1, position_cycles = 0.2;
constexpr Cycles dense_cycles = 0.3;    // A load or a store of neighbours, or adding to a total.
constexpr Cycles spaced_cycles = 0.6;   // Of every second to fourth element.
constexpr Cycles indexed_cycles = 1.5;  // Through a table of offsets.
constexpr Cycles missing_cycles = 6;    // That, where every lane misses the first-level cache.
// Starting on each run of neighbours.
constexpr Cycles run_cycles = 8;
// Folding a lane of a reduction's totals, in vectors or alone.
constexpr Cycles vector_fold_cycles = 0.5, scalar_fold_cycles = 4;
// Another order of loops reads memory in more streams, so it must cost no more than this share of the plain one.
constexpr double clear_win = 0.85;

// In elements: the fewest neighbours that are moved as a run, and a cache line.
constexpr int shortest_run = 8, line_elements = 16;
// So many cache lines stay until the next turn, even at a stride that maps them all to a few sets.
constexpr int few_lanes = 64;

bool has(AxisSet set, int axis) { return (set >> axis & 1) != 0; }

// One map or one reduction over dense buffers reads and writes them where they lie, and fills no register.
bool is_streamed(const Program& program) {
  constexpr std::int64_t shortest_streamed_row = 128;
  const auto is_dense = [&](const Instruction& access) {
    const std::vector<std::int64_t>& strides = access.address.strides;
    return access.address.registers.empty() && strides.back() == 1 &&
           (strides.size() == 1 || strides[0] == program.extents[1]);
  };
  if (program.extents.size() > 2 || program.extents.back() < shortest_streamed_row) return false;
  int steps = 0;
  for (const Instruction& instruction : program.code) {
    const Action action = instruction.action;
    if (action == Action::load || action == Action::store) {
      if (!is_dense(instruction)) return false;
    } else if (action != Action::constant && action != Action::argument) {
      const bool folds_rows = action == Action::reduce && instruction.address.strides.back() == 0;
      if (++steps > 1 || (action != Action::map && !folds_rows)) return false;
    }
  }
  return true;
}

// A short program has few registers, so longer ones still fit the first-level cache. So has a compiled one.
int most_lanes(const Program& program, bool is_for_compiler) {
  const int lanes_per_word = !is_for_compiler && has_byte_lanes(program) ? 4 : 1;
  if (is_streamed(program)) return 3072 * lanes_per_word;
  if (is_for_compiler) return 4096 / lane_bytes_of(program);
  if (program.code.size() <= 10) return 1024 * lanes_per_word;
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

Cycles lane_cost(const Instruction& instruction, const Program& program, const Tiling& tiling) {
  if (instruction.action == Action::map)
    return detail::is_costly(instruction.opcode) ? costly_map_cycles : cheap_map_cycles;
  if (instruction.action == Action::random) return random_cycles;
  if (instruction.action == Action::reduce) {
    const int row = folded_row_of(program, tiling.tile);
    return dense_cycles + (row > 0 ? run_cycles / row : 0);
  }
  if (instruction.buffer < 0) return position_cycles;
  const Placement placement = placement_of(tiling.tile, instruction, program);
  if (!instruction.address.registers.empty() && placement.run == 1) return indexed_cycles;
  if (placement.pattern == Pattern::narrow)
    return misses_cache(instruction.address, tiling) ? missing_cycles : indexed_cycles;
  return placement.pattern == Pattern::spaced ? spaced_cycles : dense_cycles + run_cycles / placement.run;
}

// Starting a reduction's totals, folding them and writing them out. A short innermost axis is folded lane by lane.
Cycles cost_of_totals(const Program& program, const Tile& tile) {
  if (folded_row_of(program, tile) > 0) return 2 * call_cycles;
  const bool is_scalar = has(program.reduced, tile.back().axis) && tile.back().extent < 2 * block_lanes;
  return 4 * call_cycles + lanes_of(tile) * (is_scalar ? scalar_fold_cycles : vector_fold_cycles);
}

// The whole kernel's cost at each nesting.
std::vector<Cycles> costs_by_nesting(const Program& program, const Tiling& tiling) {
  std::vector<Cycles> costs(tiling.loops.size() + 1);
  for (const Instruction& instruction : program.code) {
    const AxisSet varies = plan::is_effect(instruction.action) ? ~AxisSet{0} : instruction.varies;
    const int lanes = (varies & tiling.tile_axes) != 0 ? lanes_of(tiling.tile) : block_lanes;
    costs[tiling.nesting_of(varies)] += call_cycles + lanes * lane_cost(instruction, program, tiling);
    if (instruction.action == Action::reduce) costs[tiling.unreduced_loops] += cost_of_totals(program, tiling.tile);
  }
  double turns = 1;
  for (std::size_t loop = 0; loop < tiling.loops.size(); ++loop) {
    turns *= static_cast<double>(tiling.loops[loop].turns);
    costs[loop + 1] *= turns;
  }
  return costs;
}

Cycles sum_of(std::span<const Cycles> costs) { return std::accumulate(costs.begin(), costs.end(), 0.0); }

}  // namespace

int lanes_of(const Tile& tile) {
  int lanes = 1;
  for (const TileAxis& axis : tile) lanes *= axis.extent;
  return lanes;
}

bool holds_whole_rows(const Program& program, const Tile& tile) {
  AxisSet whole = 0;
  for (const auto& [axis, extent] : tile) whole |= extent == program.extents[axis] ? 1U << axis : 0;
  return (program.reduced & ~whole) == 0;
}

int folded_row_of(const Program& program, const Tile& tile) {
  // Pieces of longer rows could be added lane by lane, and folded only once. That is faster for short ones.
  constexpr int shortest_folded_piece = 128;
  const auto is_reduced = [&](const TileAxis& axis) { return has(program.reduced, axis.axis); };
  const auto first = std::ranges::find_if(tile, is_reduced);
  if (!std::all_of(first, tile.end(), is_reduced)) return 0;
  const int row = lanes_of({first, tile.end()});
  return row >= (holds_whole_rows(program, tile) ? shortest_folded_row : shortest_folded_piece) ? row : 0;
}

bool has_byte_lanes(const Program& program) {
  return std::ranges::all_of(program.code, [](const Instruction& instruction) {
    return detail::size_of(instruction.dtype) == 1 && instruction.action != Action::position &&
           instruction.action != Action::accumulate;
  });
}

Placement placement_of(const Tile& tile, const Instruction& instruction, const Program& program) {
  const int lanes = lanes_of(tile);
  const std::vector<std::int64_t>& strides = instruction.address.strides;
  AxisSet looked_up = 0;
  for (const plan::Term& term : instruction.address.registers) looked_up |= program.code[term.source].varies;
  const auto is_looked_up = [&](const TileAxis& axis) { return has(looked_up, axis.axis); };
  const bool has_lookup = std::ranges::any_of(tile, is_looked_up);
  if (lanes == 1) return {has_lookup ? Pattern::narrow : Pattern::runs, 1};
  const std::int64_t spacing = strides[tile.back().axis];
  int run = 1;
  for (auto axis = tile.rbegin(); axis != tile.rend() && strides[axis->axis] == spacing * run && !is_looked_up(*axis);
       ++axis)
    run *= axis->extent;
  if (spacing >= 2 && spacing <= 4 && run == lanes && !has_lookup) return {Pattern::spaced, static_cast<int>(spacing)};
  if (run < std::min(shortest_run, lanes) || spacing > 1 || (spacing == 0 && instruction.action != Action::load))
    return {Pattern::narrow, 1};
  if (has_lookup) return {spacing == 1 ? Pattern::narrow_runs : Pattern::narrow_repeats, run};
  return {spacing == 1 ? Pattern::runs : Pattern::repeats, run};
}

int Tiling::nesting_of(AxisSet varies) const {
  int nesting = static_cast<int>(loops.size());
  while (nesting > 0 && !has(varies, loops[nesting - 1].axis)) --nesting;
  return nesting;
}

Tiling choose_tiling(const Program& program, bool is_for_compiler) {
  Tiling best = arrange(program, -1, most_lanes(program, is_for_compiler));
  Cycles best_cost = clear_win * sum_of(costs_by_nesting(program, best));
  for (int axis = 0; axis < static_cast<int>(program.extents.size()) && program.extents.size() > 1; ++axis) {
    for (const int lanes : {most_lanes(program, is_for_compiler), few_lanes}) {
      Tiling candidate = arrange(program, axis, lanes);
      const Cycles cost = sum_of(costs_by_nesting(program, candidate));
      if (cost >= best_cost) continue;
      best_cost = cost;
      best = std::move(candidate);
    }
  }
  best.is_for_compiler = is_for_compiler;
  best.lane_bytes = lane_bytes_of(program);
  share_out(program, costs_by_nesting(program, best), best);
  return best;
}

}  // namespace weft::cpu

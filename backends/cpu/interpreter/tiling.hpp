// How a program's index space is cut into tiles, loops and tasks. It depends on sizes alone, never on the number
// of threads, so results are repeatable.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/interpreter/loops.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "backends/plan/ir/program.hpp"

namespace weft::cpu {

struct TileAxis {
  int axis;
  int extent;
};
/// Outermost first. Only the outermost may be part of its axis, so a tile that is cut short is a prefix of the lanes.
using Tile = std::vector<TileAxis>;
int lanes_of(const Tile& tile);

struct Placement {
  Pattern pattern;
  int run;
};
/// The fastest pattern that describes a load's or an effect's address over a tile, if offsets are to be i32.
Placement placement_of(const Tile& tile, const plan::Instruction& instruction, const plan::Program& program);

/// If the tile's reduced axes are its innermost, and fit for ReduceLoops::fold_rows: their lanes. Else 0.
int folded_row_of(const plan::Program& program, const Tile& tile);
/// Whether a tile holds all the positions that its totals reduce.
bool holds_whole_rows(const plan::Program& program, const Tile& tile);

/// Whether all its values are booleans or u8. They then have lanes of one byte, four times as many to a vector.
bool has_byte_lanes(const plan::Program& program);

struct Loop {
  int axis;
  std::int64_t turns;
  int step;  ///< Positions a turn: the tile's extent on its outermost axis, else 1.
};

/// Queueing about doubles a scatter's work, so it pays only where there are this many threads for each task.
inline constexpr int threads_worth_slicing = 4;

struct Tiling {
  Tile tile;
  bool is_for_compiler = false;
  int lane_bytes = 4;  ///< Of the compiled loops.
  plan::AxisSet tile_axes = 0;
  /// Outermost first: those that tasks share out, those on which scatters collide, and the reduced ones.
  std::vector<Loop> loops;
  int shared_loops = 0, unreduced_loops = 0;
  int partial_loop = -1;  ///< The loop over the tile's outermost axis, if there is one.

  /// Tasks take ranges of the shared loops' turns. Where those are few, one more loop is cut into `parts`; an
  /// output that has no stride on it then gets a private copy for each part.
  std::int64_t shared_turns = 1, ranges = 1;
  int cut_loop = -1;
  std::int64_t parts = 1;
  /// If above 0, each of those tasks is cut further, along the first loop that is not shared, into slices that queue
  /// their scatters: see run_in_slices.
  std::int64_t slices = 0;

  /// 0 for what is computed once a task, or 1 more than the innermost loop along which it varies.
  int nesting_of(plan::AxisSet varies) const;
};

Tiling choose_tiling(const plan::Program& program, bool is_for_compiler);
/// Its last step, which sets the ranges and the parts. `costs` has the whole kernel's work at each nesting.
void share_out(const plan::Program& program, std::span<const Cycles> costs, Tiling& tiling);
/// The same tiling with slices, if the program is a large scatter that has too few tasks without them.
std::optional<Tiling> with_slices(const plan::Program& program, Tiling tiling);
/// A bound on the positions that one slice visits.
std::int64_t positions_per_slice(const Tiling& tiling);

}  // namespace weft::cpu

// How a program's index space is cut into tiles, loops and tasks. It depends on sizes alone, never on the number
// of threads, so results are repeatable.
#pragma once

#include <vector>

#include "backends/cpu/program/loops.hpp"
#include "backends/plan/program.hpp"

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
/// The fastest pattern that describes these strides over a tile, `narrow` standing for any table of offsets.
Placement placement_of(const Tile& tile, const std::vector<std::int64_t>& strides, bool is_load);

struct Loop {
  int axis;
  std::int64_t turns;
  int step;  ///< Positions a turn: the tile's extent on its outermost axis, else 1.
};

struct Tiling {
  Tile tile;
  plan::AxisSet tile_axes = 0;
  /// Outermost first: those that tasks share out, those on which scatters collide, and the reduced ones.
  std::vector<Loop> loops;
  int shared_loops = 0, unreduced_loops = 0;
  int partial_loop = -1;  ///< The loop over the tile's outermost axis, if there is one.

  /// Tasks take ranges of the shared loops' turns. Where those are few, one more loop is cut into `parts`; an
  /// output that has no stride on it then gets a private copy for each part.
  std::int64_t shared_turns = 1, ranges = 1;
  int cut_loop = -1;
  int parts = 1;

  /// 0 for what is computed once a task, or 1 more than the innermost loop along which it varies.
  int level_of(plan::AxisSet varies) const;
};

Tiling choose_tiling(const plan::Program& program);

}  // namespace weft::cpu

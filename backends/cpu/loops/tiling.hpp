// How a program's positions are cut into boxes, loops and tasks. It depends on sizes alone, never on the number of
// threads, so results are repeatable.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/tasks/partition.hpp"
#include "backends/plan/ir/program.hpp"

namespace weft::cpu {

/// What a value has a lane for: the whole box, each of its rows, each column, or each element.
enum class Level : std::uint8_t { box, row, column, element };
constexpr Level operator|(Level a, Level b) { return static_cast<Level>(static_cast<int>(a) | static_cast<int>(b)); }
constexpr bool has_rows(Level level) { return level == Level::row || level == Level::element; }
constexpr bool has_columns(Level level) { return level >= Level::column; }

struct Loop {
  int axis;
  std::int64_t turns;
  int step;  ///< Positions a turn.
};

/// Queueing about doubles a scatter's work, so it pays only where there are this many threads for each task.
inline constexpr int threads_worth_slicing = 4;

/// A box has rows along one axis, and columns along one or several neighbouring axes, of which only the outermost may
/// be cut. So a box at an axis's end has the first of a full one's rows and columns. The axes of the columns are all
/// reduced or all kept. If a program reduces and keeps them, the rows are reduced.
struct Tiling {
  int row_axis = -1;  ///< -1 if there is one row.
  int column_axis = 0, last_column_axis = 0;
  int rows = 1, columns = 1;  ///< Of a full box.
  int inner_columns = 1;      ///< Those at one position of column_axis.

  /// Of the reals in compiled code: 4 or 8, or 0 if nothing is compiled.
  int lane_bytes = 0;
  /// If so, compiled code computes the columns' own values, in a pass before the rows. Else the interpreter does.
  bool has_column_pass = false;
  /// If so, compiled code sums f32 as f32 within a box. Boxes are always added in f64.
  bool has_short_runs = false;
  /// If so, the program may overwrite an input and cannot run twice. A box keeps its terms in case a run overflows.
  bool keeps_terms = false;

  /// Outermost first: those that tasks share out, those on which scatters collide, and the reduced ones.
  std::vector<Loop> loops = {};
  int shared_loops = 0, unreduced_loops = 0;
  /// Tasks take ranges of the shared loops' turns. Where those are few, one more loop is cut into `parts`; an
  /// output that has no stride on it then gets a private copy for each part.
  std::int64_t shared_turns = 1, ranges = 1;
  int cut_loop = -1;
  std::int64_t parts = 1;
  /// If above 0, many threads cut each of those tasks further, along the first loop that is not shared, into slices
  /// that queue their scatters.
  std::int64_t slices = 0;

  /// If so, the parts' sums of f32 are written as f64, so that they are rounded once.
  bool cuts_reduced_loop() const { return cut_loop >= unreduced_loops; }
  plan::AxisSet axes_of(Level level) const;
  Level level_of(plan::AxisSet varies) const;
  /// 0 for what is computed once a task, or 1 more than the innermost loop along which it varies.
  int nesting_of(plan::AxisSet varies) const;
};

/// For a program that runs on `extents` of its first axes at a time, within another kernel's task. If it reduces, no
/// output is also an input.
using Extents = std::optional<std::span<const std::int64_t>>;
Tiling choose_tiling(const plan::Program& program, bool is_for_compiler, Extents cut = {});
/// Its last step, which sets the ranges, the parts and the slices. `costs` has the kernel's work at each nesting.
void share_out(const plan::Program& program, std::span<const Cycles> costs, Tiling& tiling);
/// A bound on the positions that one slice visits.
std::int64_t positions_per_slice(const Tiling& tiling);

/// From one column to the next, if that is the same everywhere.
std::optional<std::int64_t> column_stride_of(const plan::Program& program, const plan::Address& address,
                                             const Tiling& tiling);

/// Whether it has booleans or u8, and they never meet wider values. They then have lanes of one byte, four times as
/// many to a vector.
bool has_byte_lanes(const plan::Program& program);

// What compiled code can do.
constexpr DType real_of(int lane_bytes) { return lane_bytes == 8 ? DType::f64 : DType::f32; }
constexpr bool fits_lane(DType dtype, int lane_bytes) {
  return detail::is_floating(dtype) ? dtype == real_of(lane_bytes) : dtype != DType::i64;
}
/// Whether its elements are loaded into lanes as they are.
constexpr bool fills_lane(DType dtype, int lane_bytes) {
  return lane_bytes > 0 && (dtype == real_of(lane_bytes) || (dtype == DType::i32 && lane_bytes == 4));
}
/// `operand` is the dtype of the last operand.
bool compiles_map(const Tiling& tiling, Level level, plan::Opcode opcode, DType operand, DType result);

}  // namespace weft::cpu

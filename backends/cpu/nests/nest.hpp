// A program whose every access walks along its last axis, or stays put on it, is compiled whole: one function runs a
// box of rows, with a row's own values computed once and its totals in registers.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/jit/emission.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// Each takes a vector register.
inline constexpr int most_nest_reductions = 6;

/// How a program's positions are cut into boxes. The last axis has the columns.
struct Nest {
  /// Along one axis.
  struct Loop {
    int axis;
    std::int64_t step, turns;
  };

  int lane_bytes;
  int row_axis;                ///< Or -1, if there is only one axis.
  std::int64_t rows, columns;  ///< Of a full box.
  bool keeps_rows, keeps_columns;
  /// If so, f32 is summed as f32 within a box, and in f64 from box to box.
  bool has_short_runs;
  /// After a sum or a mean has overflowed. It has no short runs, and scales the terms of a mean of f64.
  bool is_second_try = false;
  /// Outermost first. The totals of one turn of the kept loops run through all turns of the reduced ones.
  std::vector<Loop> kept = {}, reduced = {};
  /// Tasks take ranges of the kept turns. Where those are few, the reduced turns are cut into parts too.
  std::int64_t ranges = 1, parts = 1;
};

enum class Role : std::uint8_t {
  kernel,
  stage,  ///< Of another kernel's task. It is one task, and if it reduces, no output is also an input.
};
/// Nothing if the program is not of that kind, or its rows are too short.
std::optional<Nest> nest_of(const plan::Program& program, Role role);
std::int64_t turns_of(const std::vector<Nest::Loop>& loops);

/// Instruction i has place i: a load's or a store's element, an argument's lane, or a reduction's results for the box.
/// Those are one for each column, which the code adds to, or else one for each row. Sums are f64, but for short runs.
struct NestCode {
  jit::VectorLoop loop;
  jit::Layout layout = {};
  int scratch_bytes = 0;  ///< They come before the table.
};
NestCode lower(const plan::Program& program, const Nest& nest, int vector_bytes);

/// Nothing if the system forbids executable memory.
std::optional<plan::Launch> prepare_nest(const plan::Program& program, const Nest& nest, Isa isa);

}  // namespace weft::cpu

// A kernel program compiled for the cpu: a list of calls to precompiled loops, on registers that stay in the cache.
#pragma once

#include <memory>

#include "backends/cpu/program/tiling.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// How many lanes a step works on.
enum class Width : std::uint8_t {
  block,    ///< A uniform value.
  whole,    ///< A full tile, for what is computed outside the loop that may cut one short.
  current,  ///< This tile.
  kept,     ///< This tile without its reduced axes.
};

/// The offset of a tile's first lane. Registers here are uniform.
struct Origin {
  std::int64_t constant = 0;
  std::vector<plan::Term> loops = {}, arguments = {}, narrow_registers = {}, wide_registers = {};
};

struct Step {
  enum class Kind : std::uint8_t { table, constant, argument, map, load, store, position, check, start, add, fold };
  Kind kind;
  Width width = Width::current;
  DType dtype = DType::f32;
  int level = 0;
  unsigned uniform_operands = 0;
  /// Registers are numbered by the steps that made them. Unused operands repeat the first, or are -1.
  int result = -1;
  std::array<int, 3> operands = {-1, -1, -1};
  int storage = 0;  ///< The result's offset in a task's scratch space.

  MapLoop map = nullptr;
  TransferLoop transfer = nullptr;
  PositionLoop position = nullptr;
  CheckLoop check = nullptr;
  ReduceLoops reduce = {};

  int buffer = -1;
  int run = 0;
  /// For a load that can point into its buffer instead of copying: the buffer's size. Else 0.
  std::int64_t in_place_size = 0;
  plan::Word immediate = 0;
  plan::IndexCheck blame = plan::IndexCheck::trusted;
  std::array<int, 3> fold_shape = {};
  Origin origin = {};
};

/// An output of which each part of the cut loop has a copy. The copies are combined in order.
struct PrivateOutput {
  int buffer;
  DType dtype;
  std::int64_t size;
  plan::Reduction reduction;
  bool starts_at_zero;
};

struct Routine {
  Tiling tiling;
  std::int64_t outer_extent = 1;  ///< Of the axis that the tile's outermost axis is part of.
  int kept_lanes = 1;
  bool keeps_outer_axis = true;
  /// By level, and last those that write out the reductions.
  std::vector<Step> steps;
  std::vector<int> level_starts;                  ///< For each level, then for the reductions' steps.
  std::vector<std::vector<std::int64_t>> tables;  ///< Of offsets; some hold i32 pairs.
  int scratch_bytes = 0;
  std::vector<PrivateOutput> private_outputs;
};

Routine compile(const plan::Program& program);
/// Orders the steps by level and gives each register its storage.
void allocate_registers(Routine& routine);
void execute(const Routine& routine, const plan::Bindings& bindings);

}  // namespace weft::cpu

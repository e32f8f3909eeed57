// A nest, ready to run: a step for each interpreted statement, and one for each compiled stage.
#pragma once

#include <functional>

#include "backends/cpu/emit/jit.hpp"
#include "backends/cpu/interpret/scatter_queue.hpp"
#include "backends/cpu/loops/nest.hpp"

namespace weft::cpu {

struct Memory {
  std::byte* data;
  std::int64_t lacking_bytes = 0;  ///< Of the buffer, before `data`.
  ScatterQueue* queue = nullptr;   ///< If there is one, it takes the additions.
};

/// What a task's steps work on.
struct Frame {
  std::span<const Memory> buffers;  ///< The inputs, and then the outputs.
  std::span<const plan::Word> arguments;
  std::byte* scratch;
  /// Each value's lanes. The table follows the scratch space, where compiled code expects it.
  const void** values;
  std::array<std::int64_t, plan::max_loop_axes> position = {};  ///< The box's first.
  std::array<Grid, 4> grids = {};                               ///< By level.
  bool starts_totals = false, wants_second_try = false;
};

struct Steps {
  Tiling tiling;
  std::vector<std::function<void(Frame&)>> all;
  std::vector<int> nesting_starts;       ///< For each nesting, that of the results too.
  int scratch_bytes = 0, all_bytes = 0;  ///< Of a task's memory: before the table of values, and in all.
  int pitch_unit = 1;
  jit::MachineCode code;
  std::int64_t held_bytes = 0;
};

/// `code` has the nest's compiled stages.
Steps make_steps(const Nest& nest, int inputs, jit::MachineCode code);

}  // namespace weft::cpu

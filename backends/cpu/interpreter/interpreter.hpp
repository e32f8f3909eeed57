// Runs kernel programs: each instruction is a loop over a tile that stays in the cache. tiling and sharing arrange the
// loops, translation and registers make a Routine of them, and a task walks through it.
#pragma once

#include "backends/cpu/interpreter/tiling.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// With a `target`, what can be is compiled for it. The results' bits depend on the tiling alone.
plan::Launch prepare_routine(const plan::Program& program, const Tiling& tiling, std::optional<Isa> target);

}  // namespace weft::cpu

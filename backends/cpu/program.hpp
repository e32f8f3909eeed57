#pragma once

#include "backends/cpu/isa.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// Rewrites the program, tiles it, and compiles it if it is large. The choices are made here once and for all, so that
/// every launch gives the same bits.
plan::Launch prepare_program(const plan::Program& program);

/// For a part of some kernel's task: it runs on the calling thread, and is compiled if there is a `target`.
plan::Launch prepare_one_task(const plan::Program& program, std::optional<Isa> target);

}  // namespace weft::cpu

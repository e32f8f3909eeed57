// The compiler to machine code. docs/compiler.md describes its stages.
#pragma once

#include <optional>

#include "backends/cpu/interpreter/routine.hpp"
#include "backends/cpu/jit/emission.hpp"

namespace weft::cpu::jit {

/// The instruction set to compile this program for. Nothing if it is to be interpreted: the CPU or the build has no
/// compiler, WEFT_JIT forbids it, or the program is too small to repay it.
std::optional<Isa> target_for(const plan::Program& program);

struct MachineCode {
  std::shared_ptr<const std::uint8_t> pages;
  std::int64_t bytes;
  std::vector<CompiledLoop> loops = {};
};
/// Of a program's loops. Nothing if the system forbids executable memory.
std::optional<MachineCode> machine_code(const plan::Program& program, std::span<const VectorLoop> loops,
                                        const Layout& layout, Isa isa);

/// A routine that is ready to run, and gives the results that the interpreter would with this tiling. Nothing if no
/// call can be compiled, or if the system forbids executable memory.
std::optional<Routine> compile(const plan::Program& program, const Tiling& tiling, Isa isa);

}  // namespace weft::cpu::jit

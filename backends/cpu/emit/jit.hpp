// The compiler to machine code. docs/compiler.md describes its stages.
#pragma once

#include <memory>
#include <optional>

#include "backends/cpu/emit/emission.hpp"
#include "backends/cpu/loops/nest.hpp"

namespace weft::cpu::jit {

/// The instruction set to compile this program for. Nothing if it is to be interpreted: the CPU or the build has no
/// compiler, WEFT_JIT forbids it, or the program is too small to repay it.
std::optional<Isa> target_for(const plan::Program& program);

/// Runs a stage on one box. `values` has the lanes or the place of each statement.
using CompiledLoop = void (*)(const void* const* values, int columns, int rows);

// clang's UBSan would look for a signature in the bytes before the code.
#if defined(__clang__)
__attribute__((no_sanitize("function")))
#endif
inline void
run_compiled(CompiledLoop loop, const void* const* values, int columns, int rows) {
  loop(values, columns, rows);
}

struct MachineCode {
  std::shared_ptr<const std::uint8_t> pages;
  std::int64_t bytes = 0;
  std::vector<CompiledLoop> loops;  ///< One for each compiled stage.
  int held_bytes = 0;               ///< The most that any of them needs.
};
/// Nothing if the system forbids executable memory.
std::optional<MachineCode> compile(const plan::Program& program, const Nest& nest, Isa isa);

/// The first step of that, for the stage that starts with statement `first`.
VectorLoop vectorise(const Nest& nest, int first, int vector_bytes);

}  // namespace weft::cpu::jit

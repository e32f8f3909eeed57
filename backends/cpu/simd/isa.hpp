// Choosing among the instruction sets that the *.isa.cpp files are compiled for.
//
// Such a file holds leaf loops over plain structs, all inside namespace weft::cpu::WEFT_ISA, and defines one table
// of function pointers. It must leave no inline function of another namespace out of line (no containers, no
// std::function), or the linker could hand its new instructions to an old CPU; a test checks the symbols.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// Arrays of lanes are padded to whole blocks, so that every instruction set can take them a vector at a time.
inline constexpr int block_lanes = 16;

enum class Isa : std::uint8_t { baseline, avx2, avx512 };

/// The widest that this CPU runs, or the one that WEFT_ISA names. The baseline is SSE2, or NEON on Arm.
Isa active_isa();
const char* name_of(Isa isa);
/// Whether it is AVX-512, with the products of bf16.
bool multiplies_bf16();

}  // namespace weft::cpu

/// Inside namespace weft::cpu: declares each ISA's `const Table name`, and `name()`, which returns the active one.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name.
#if defined(__x86_64__)
#define WEFT_PER_ISA(Table, name)                          \
  namespace baseline {                                     \
  extern const Table name;                                 \
  }                                                        \
  namespace avx2 {                                         \
  extern const Table name;                                 \
  }                                                        \
  namespace avx512 {                                       \
  extern const Table name;                                 \
  }                                                        \
  inline const Table& name() {                             \
    const Isa isa = active_isa();                          \
    if (isa == Isa::avx512) return avx512::name;           \
    return isa == Isa::avx2 ? avx2::name : baseline::name; \
  }
#else
#define WEFT_PER_ISA(Table, name) \
  namespace baseline {            \
  extern const Table name;        \
  }                               \
  inline const Table& name() { return baseline::name; }
#endif
// NOLINTEND(bugprone-macro-parentheses)

// Register allocation for straight-line code. When the registers run out, the value whose next use is furthest away
// gives up its own (Belady's rule), and is spilled unless it is in memory already.
#pragma once

#include "backends/cpu/emit/vector_code.hpp"

namespace weft::cpu::jit {

struct Location {
  enum class Kind : std::uint8_t { none, vector, slot, constant, lanes, uniform };
  Kind kind = Kind::none;
  /// A vector register, a slot on the stack, a constant's bits, or a place.
  std::int64_t index = 0;
  int part = 0;  ///< As a load's.
  bool operator==(const Location&) const = default;
};

/// Only the last operand may be in memory, and not that of an effect. A gather's offsets always are.
/// The result may share a register with an operand.
struct AllocatedInstruction {
  VectorInstruction instruction;
  Location result;
  std::array<Location, 3> operands;
};

struct Allocation {
  std::vector<AllocatedInstruction> code;
  int slots = 0;
};

/// Uses the vector registers from `first` up to `end`, at least four. Running totals have those from `end` on.
Allocation allocate(const Code& code, int first, int end);

std::string to_text(const Allocation& allocation);

}  // namespace weft::cpu::jit

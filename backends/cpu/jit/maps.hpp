// The opcodes as vector instructions, with the very results of the interpreter's loops.
#pragma once

#include "backends/cpu/jit/builder.hpp"
#include "core/graph/opcode.hpp"

namespace weft::cpu::jit {

/// For an opcode that is not costly, on 32-bit lanes. `operand` is the dtype of the last operand.
int lower_map(Builder& builder, detail::Opcode opcode, DType operand, DType result, std::array<int, 3> operands);

}  // namespace weft::cpu::jit

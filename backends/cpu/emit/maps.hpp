// The opcodes as vector instructions, with the very results of the interpreter's loops.
#pragma once

#include "backends/cpu/emit/builder.hpp"
#include "core/graph/primitive.hpp"

namespace weft::cpu::jit {

/// The lane that holds a constant or an argument.
std::int64_t lane_of(detail::Word word, DType dtype, int lane_bytes);

/// `operand` is the dtype of the last operand.
int lower_map(Builder& builder, detail::Opcode opcode, DType operand, DType result, std::array<int, 3> operands);

}  // namespace weft::cpu::jit

// The elementwise opcodes as C expressions.
#pragma once

#include <span>
#include <string>

#include "core/primitive.hpp"

namespace weft::gpu {

/// `operands` are names, since some are repeated. `from` is the first one's dtype and `to` the result's.
std::string expression(detail::Opcode opcode, DType from, DType to, std::span<const std::string> operands);

/// What a reduction starts from, and the opcode that it folds with.
std::string identity_of(detail::Reduction reduction, DType dtype);
detail::Opcode opcode_of(detail::Reduction reduction);

}  // namespace weft::gpu

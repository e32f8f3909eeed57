// The elementwise opcodes as C expressions.
#pragma once

#include <span>
#include <string>

#include "core/graph/primitive.hpp"

namespace weft::gpu {

/// `operands` are names, since some are repeated. `from` is the first one's dtype and `to` the result's.
std::string expression(detail::Opcode opcode, DType from, DType to, std::span<const std::string> operands);

/// What a reduction starts from.
std::string identity_of(detail::Reduction reduction, DType dtype);

}  // namespace weft::gpu

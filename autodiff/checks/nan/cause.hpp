// The arithmetic that made one element, in words.
#pragma once

#include <string>

#include "core/graph/node.hpp"

namespace weft::detail {

/// For a primitive: "sqrt(-1)", or "inf * 0 in a matrix product".
std::string cause_of(const Node& node, const Tensors& operands, std::int64_t element);
/// For a call: " (its inputs there: 2, 0.5)", if they have the result's shape. Else empty.
std::string operands_text(const Node& node, const Tensors& operands, std::int64_t element);

}  // namespace weft::detail

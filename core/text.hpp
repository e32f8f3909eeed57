// fmt, as spdlog brings it, with weft's types. Their formatters are not inline, or every file that can fail would hold
// a copy of most of fmt.
#pragma once

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include "core/graph/types.hpp"

/// Prints its name.
template <>
struct fmt::formatter<weft::DType> : fmt::formatter<fmt::string_view> {
  fmt::format_context::iterator format(weft::DType dtype, fmt::format_context& context) const;
};

/// Prints as [2, 3].
template <>
struct fmt::formatter<weft::Shape> : fmt::formatter<fmt::string_view> {
  fmt::format_context::iterator format(const weft::Shape& shape, fmt::format_context& context) const;
};

/// Prints as f32[2, 3].
template <>
struct fmt::formatter<weft::detail::TensorType> : fmt::formatter<fmt::string_view> {
  fmt::format_context::iterator format(const weft::detail::TensorType& type, fmt::format_context& context) const;
};

// Building the messages of weft::Error.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include <weft/tensor.hpp>

namespace weft::detail {

inline std::string to_text(std::string_view text) { return std::string(text); }
inline std::string to_text(const char* text) { return text; }
std::string to_text(double number);
std::string to_text(const Shape& shape);
std::string to_text(DType dtype);
template <std::integral T>
std::string to_text(T number) {
  return std::to_string(number);
}

template <class... Parts>
std::string join_text(const Parts&... parts) {
  std::string text;
  ((text += to_text(parts)), ...);
  return text;
}

/// Throws "op: parts...", which should say what was expected and what came.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  throw Error(join_text(op, ": ", parts...));
}

}  // namespace weft::detail

#pragma once

#include <cstdlib>
#include <string_view>

#include "core/error.hpp"

namespace weft::detail {

/// An environment variable's value. Empty if it is not set.
inline std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// For a variable that is 1, on, 0 or off.
inline bool is_switched_on(const char* name, bool by_default) {
  const std::string_view value = setting(name);
  if (value.empty()) return by_default;
  if (value != "1" && value != "on" && value != "0" && value != "off")
    fail(name, "expected 1, on, 0 or off, got {}", value);
  return value == "1" || value == "on";
}

}  // namespace weft::detail

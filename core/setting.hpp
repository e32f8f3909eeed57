#pragma once

#include <cstdlib>
#include <string_view>

namespace weft::detail {

/// An environment variable's value. Empty if it is not set.
inline std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace weft::detail

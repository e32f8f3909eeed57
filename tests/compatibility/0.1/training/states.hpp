// Picking from and comparing named tensors.
#pragma once

#include <string>

#include "support/tensors.hpp"

namespace weft::test {

/// The tensors whose names start with `prefix`, without it.
inline NamedTensors under(const std::string& prefix, const NamedTensors& all) {
  NamedTensors part;
  for (const auto& [name, value] : all) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = value;
  }
  return part;
}

inline void check_same(const NamedTensors& actual, const NamedTensors& expected, double tolerance = 0) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& [name, value] : expected) check_close(actual.at(name), value, tolerance);
}

}  // namespace weft::test

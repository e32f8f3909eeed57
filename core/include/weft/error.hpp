/// @file
/// The one exception type.
#pragma once

#include <stdexcept>

namespace weft {

/// Thrown for every misuse and every bad file, in the form "op: what was expected, got what".
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace weft

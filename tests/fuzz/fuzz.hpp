// The entry point that the fuzz targets share. A parser may throw a weft::Error; all else is a fault.
#pragma once

#include <cstdlib>

#include "core/io/formats.hpp"

namespace weft::detail::files {

/// Each target defines this.
void exercise(ByteView file);

inline void require(bool holds) {
  if (!holds) std::abort();
}

/// Decodes into a block of the exact size, so that AddressSanitizer sees any stray access.
inline Bytes decoded(const StoredArray& array) {
  Bytes elements(static_cast<std::size_t>(array.decoded_bytes()));
  array.decode(elements.data());
  return elements;
}

/// Checks that what weft writes parses back to `expected`.
template <class Parse>
void require_round_trip(const std::string& file, const Bytes& expected, const Parse& parse) {
  try {
    require(as_text(decoded(parse(as_bytes(file))).view()) == as_text(expected.view()));
  } catch (const Error&) {
    std::abort();
  }
}

}  // namespace weft::detail::files

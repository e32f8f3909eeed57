#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  parse_npz(file, [](const std::string&, const StoredArray& array) { decoded(array); });
}

}  // namespace weft::detail::files

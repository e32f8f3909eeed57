#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  parse_npz(file, {.skip_unsupported = file.size() % 2 == 0},
            [](const std::string&, const StoredArray& array) { decoded(array); });
}

}  // namespace weft::detail::files

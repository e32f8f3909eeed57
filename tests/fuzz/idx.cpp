#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) { decoded(parse_idx(file)); }

}  // namespace weft::detail::files

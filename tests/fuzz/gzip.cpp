#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  const Bytes contents = gunzip(file);
  require(as_text(gunzip(gzip({contents.view()}).view()).view()) == as_text(contents.view()));
}

}  // namespace weft::detail::files

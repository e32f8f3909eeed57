#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  const StoredArray array = parse_npy(file);
  const Bytes elements = decoded(array);
  const std::string header = npy_header({array.dtype(), array.shape, elements.view()});
  require_round_trip(fmt::format("{}{}", header, as_text(elements.view())), elements, parse_npy);
}

}  // namespace weft::detail::files

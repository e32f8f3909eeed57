#include "core/io/image.hpp"
#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  const Pixels pixels = decode_image(file);
  decoded(upright_planes(pixels));
}

}  // namespace weft::detail::files

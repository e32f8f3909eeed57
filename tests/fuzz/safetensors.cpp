#include "fuzz.hpp"

namespace weft::detail::files {

void exercise(ByteView file) {
  for (const auto& named : parse_safetensors(file)) {
    const StoredArray& array = named.second;
    const Bytes elements = decoded(array);
    const std::string header =
        lay_out_safetensors({{named.first, {array.dtype(), array.shape, elements.view()}}}).header;
    require_round_trip(fmt::format("{}{}", header, as_text(elements.view())), elements,
                       [&](ByteView written) { return parse_safetensors(written).at(named.first); });
  }
}

}  // namespace weft::detail::files

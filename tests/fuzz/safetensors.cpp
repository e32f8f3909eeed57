#include "fuzz.hpp"

namespace weft::detail::files {

namespace {

std::map<std::string, StoredArray> arrays_in(ByteView file) {
  std::map<std::string, StoredArray> arrays;
  for (auto& [name, placed] : parse_safetensors([&](std::uint64_t) { return file; }, file.size())) {
    placed.array.first = file.data() + placed.offset;
    arrays.emplace(name, placed.array);
  }
  return arrays;
}

}  // namespace

void exercise(ByteView file) {
  for (const auto& named : arrays_in(file)) {
    const StoredArray& array = named.second;
    const Bytes elements = decoded(array);
    const std::string header =
        lay_out_safetensors({{named.first, {array.dtype(), array.shape, elements.view()}}}).header;
    require_round_trip(fmt::format("{}{}", header, as_text(elements.view())), elements,
                       [&](ByteView written) { return arrays_in(written).at(named.first); });
  }
}

}  // namespace weft::detail::files

#include "fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    weft::detail::files::exercise({data, size});
  } catch (const weft::Error& error) {
    weft::detail::files::require(std::strstr(error.what(), "expected") != nullptr);
  }
  return 0;
}

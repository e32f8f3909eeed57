#include "core/io/bytes.hpp"

#include <tuple>

namespace weft::detail::files {

void Bytes::resize(std::size_t size) {
  void* moved = std::realloc(data_.get(), std::max<std::size_t>(size, 1));
  if (moved == nullptr) reject("out of memory for {} bytes", size);
  std::ignore = data_.release();  // realloc has freed or kept the old block.
  data_.reset(static_cast<std::uint8_t*>(moved));
  size_ = size;
}

void Bytes::grow() {
  if (size_ > max_bytes) reject("expected contents within the limit of {} bytes, got more", max_bytes);
  resize(std::min<std::size_t>(size_ + size_ / 2 + 4096, max_bytes + 1));
}

void check_section(std::uint64_t size, std::uint64_t offset, std::uint64_t count, std::string_view what) {
  if (offset > size || count > size - offset)
    reject("cut off: expected {} bytes of {} at offset {}, got {} bytes in all", count, what, offset, size);
}

ByteView section(ByteView file, std::uint64_t offset, std::uint64_t count, std::string_view what) {
  check_section(file.size(), offset, count, what);
  return file.subspan(offset, count);
}

std::string printable(std::string_view text) {
  constexpr std::size_t longest = 120;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown = "'";
  for (const std::uint8_t byte : as_bytes(text.substr(0, longest))) {
    if (byte >= ' ' && byte <= '~') {
      shown += static_cast<char>(byte);
    } else {
      shown += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
  }
  return shown + (text.size() > longest ? "...'" : "'");
}

}  // namespace weft::detail::files

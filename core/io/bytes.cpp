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

Format format_of(ByteView file) {
  const std::string_view text = as_text(file);
  // A safetensors file opens with a length, which can spell a signature, and then has a brace where no other does.
  const bool may_be_safetensors = text.size() > 8 && text[8] == '{';
  if (text.starts_with("\x1f\x8b\x08") && !may_be_safetensors) return Format::gzip;
  if (text.starts_with("PK\x03\x04") || text.starts_with("PK\x05\x06")) return Format::zip;
  if (text.starts_with("\x93NUMPY")) return Format::npy;
  if (text.starts_with("\x89PNG\r\n\x1a\n")) return Format::png;
  if (text.starts_with("\xff\xd8\xff")) return Format::jpeg;
  return Format::unknown;
}

void reject_format(std::string_view format, ByteView file) {
  if (file.empty()) reject("expected {}, got an empty file", format);
  switch (format_of(file)) {
    case Format::gzip: reject("expected {}, got gzip data", format);
    case Format::zip: reject("expected {}, got a zip archive", format);
    case Format::npy: reject("expected {}, got a .npy file", format);
    case Format::png: reject("expected {}, got a PNG image", format);
    case Format::jpeg: reject("expected {}, got a JPEG image", format);
    case Format::unknown: break;
  }
  reject("expected {}, got {} bytes that start with {}", format, file.size(), printable(as_text(file).substr(0, 12)));
}

ByteView section(ByteView file, std::uint64_t offset, std::uint64_t count, std::string_view what) {
  if (offset > file.size() || count > file.size() - offset) {
    reject("cut off: expected {} bytes of {} at offset {}, got {} bytes in all", count, what, offset, file.size());
  }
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

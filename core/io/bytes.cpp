#include "core/io/bytes.hpp"

#include <tuple>

namespace weft::detail::files {

void Bytes::resize(std::size_t size) {
  void* moved = std::realloc(data_.get(), std::max<std::size_t>(size, 1));
  if (moved == nullptr) reject("out of memory for ", size, " bytes");
  std::ignore = data_.release();  // realloc has freed or kept the old block.
  data_.reset(static_cast<std::uint8_t*>(moved));
  size_ = size;
}

void Bytes::grow() {
  if (size_ > max_bytes) reject("expected contents within the limit of ", max_bytes, " bytes, got more");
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
  if (file.empty()) reject("expected ", format, ", got an empty file");
  switch (format_of(file)) {
    case Format::gzip: reject("expected ", format, ", got gzip data");
    case Format::zip: reject("expected ", format, ", got a zip archive");
    case Format::npy: reject("expected ", format, ", got a .npy file");
    case Format::png: reject("expected ", format, ", got a PNG image");
    case Format::jpeg: reject("expected ", format, ", got a JPEG image");
    case Format::unknown: break;
  }
  reject("expected ", format, ", got ", file.size(), " bytes that start with ", printable(as_text(file).substr(0, 12)));
}

ByteView section(ByteView file, std::uint64_t offset, std::uint64_t count, std::string_view what) {
  if (offset > file.size() || count > file.size() - offset) {
    reject("cut off: expected ", count, " bytes of ", what, " at offset ", offset, ", got ", file.size(),
           " bytes in all");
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

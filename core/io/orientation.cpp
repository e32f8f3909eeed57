#include "core/io/orientation.hpp"

#include <libexif/exif-data.h>

#include <charconv>

namespace weft::detail::files {
namespace {

constexpr std::string_view exif_signature("Exif\0\0", 6);
constexpr std::string_view xmp_signature = "http://ns.adobe.com/xap/1.0/";

// ImageMagick's form: a line with the profile's name, one with its length, and then lines of hexadecimal digits.
std::string unpack_profile(std::string_view text) {
  for (int line = 0; line < 2; ++line) {
    const std::size_t end = text.find('\n', text.find_first_not_of("\r\n"));
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end);
  }
  std::string digits(text), bytes;
  std::erase_if(digits, [](char letter) { return letter <= ' '; });
  for (std::size_t i = 0; i + 1 < digits.size(); i += 2) {
    std::uint8_t byte = 0;
    std::from_chars(digits.data() + i, digits.data() + i + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

void Orientation::read_exif(ByteView block) {
  constexpr std::size_t longest_block = 65527;
  if (from_exif_) return;
  std::string_view tiff = as_text(block);
  if (tiff.starts_with(exif_signature)) tiff.remove_prefix(exif_signature.size());
  const std::string segment = fmt::format("{}{}", exif_signature, tiff.substr(0, longest_block));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new(), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  // Otherwise libexif adds and drops tags until the block follows the standard.
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(exif.get(), as_bytes(segment).data(), static_cast<unsigned>(segment.size()));
  // The other directories describe the thumbnail and the exposure.
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  ExifLong code = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) code = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) code = exif_get_long(entry->data, order);
  from_exif_ = code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
}

// As an attribute, tiff:Orientation="6", or as an element, <tiff:Orientation>6</tiff:Orientation>.
void Orientation::read_xmp(std::string_view packet) {
  constexpr std::string_view property = "tiff:Orientation";
  const std::size_t found = packet.find(property);
  if (from_xmp_ || found == std::string_view::npos) return;
  const std::size_t digit = packet.find_first_not_of(" \t\r\n=\"'>", found + property.size());
  if (digit != std::string_view::npos && packet[digit] >= '1' && packet[digit] <= '8') from_xmp_ = packet[digit] - '0';
}

void Orientation::read_segment(ByteView segment) {
  if (as_text(segment).starts_with(xmp_signature)) return read_xmp(as_text(segment));
  if (as_text(segment).starts_with(exif_signature)) read_exif(segment);
}

void Orientation::read_text(std::string_view keyword, std::string_view text) {
  if (keyword == "XML:com.adobe.xmp") read_xmp(text);
  if (keyword == "Raw profile type xmp") read_xmp(unpack_profile(text));
  if (keyword == "Raw profile type exif") read_exif(as_bytes(unpack_profile(text)));
  if (keyword == "Raw profile type APP1") read_segment(as_bytes(unpack_profile(text)));
}

}  // namespace weft::detail::files

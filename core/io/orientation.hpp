// Which way up a picture is, from its metadata. The codes are EXIF's, from 1 to 8.
#pragma once

#include <optional>

#include "core/io/bytes.hpp"

namespace weft::detail::files {

/// Takes in a file's blocks of metadata. EXIF's word counts before XMP's, and the first of each before later ones.
class Orientation {
 public:
  /// With or without the signature before its TIFF header.
  void read_exif(ByteView block);
  void read_xmp(std::string_view packet);
  /// A JPEG's APP1 segment, which may hold either.
  void read_segment(ByteView segment);
  /// A PNG's text chunk.
  void read_text(std::string_view keyword, std::string_view text);

  int code() const { return from_exif_.value_or(from_xmp_.value_or(1)); }

 private:
  std::optional<int> from_exif_, from_xmp_;
};

}  // namespace weft::detail::files

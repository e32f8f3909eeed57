// Finding the coordinates in a file of points. What the file leaves in doubt is an error that names a flag.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace align {

enum class PointUnit : std::uint8_t { pixel, metre, centimetre, millimetre, micron, nanometre };
enum class PointSystem : std::uint8_t { ras, lps };

/// What flags say of a file, or else the file itself.
struct PointFormat {
  std::vector<std::size_t> columns = {};  ///< Of x, y and z, from 1.
  std::optional<PointUnit> unit = {};
  std::optional<PointSystem> system = {};
  std::optional<char> decimal_mark = {};
};

struct PointFile {
  PointFormat format;
  std::vector<std::string_view> numbers = {};  ///< In the text: each point's x, y and perhaps z.
  char separator = ',';
};

/// A table with or without a header, or 3D Slicer's .fcsv. Messages start with the line, if there is one to name.
PointFile read_table(std::string_view text, int dims, const PointFormat& flags);
/// 3D Slicer's .mrk.json.
PointFile read_markups(std::string_view text, int dims, const PointFormat& flags);

/// In any of its usual spellings.
std::optional<PointUnit> unit_named(std::string_view word);

}  // namespace align

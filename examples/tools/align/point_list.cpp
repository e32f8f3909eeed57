#include "align/point_list.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <fstream>
#include <numeric>
#include <set>
#include <sstream>

#include "align/table.hpp"

namespace align {
namespace {

using weft::Error;

double in_millimetres(PointUnit unit) {
  if (unit == PointUnit::metre) return 1e3;
  if (unit == PointUnit::nanometre) return 1e-6;
  return unit == PointUnit::centimetre ? 10 : unit == PointUnit::micron ? 1e-3 : 1;
}

/// From the file's coordinates to the world of `grid`. The worlds are alike in unit and kind to that of `known`.
Matrix world_from(const PointFormat& format, bool is_unit_flagged, const std::optional<Grid>& grid, const Grid& known) {
  const bool is_lps = format.system == PointSystem::lps, is_picture = grid.value_or(known).is_picture();
  if (is_lps && known.dims() == 2) throw Error("expected points in a plane, got points in LPS; give --points-system");
  if (format.unit == PointUnit::pixel) {
    if (is_picture) return {};
    if (!is_unit_flagged) {
      throw Error(
          "expected points in the scan's world, got voxels; if they count from 0 in the file's order of axes, "
          "give --points-unit voxel");
    }
    if (!grid) throw Error("expected MOVING's grid in the transform, to map voxels");
    return grid->to_world();
  }
  if (format.unit && is_picture) throw Error("expected pixels for a picture, got a unit of length; give --points-unit");
  const double factor = format.unit ? in_millimetres(*format.unit) / millimetres_in(known.unit) : 1;
  return scaling(factor, known.dims()) * scaling({is_lps ? -1.0 : 1, is_lps ? -1.0 : 1, 1});
}

}  // namespace

PointList::PointList(const std::filesystem::path& path, const PointFormat& flags, const std::optional<Grid>& from,
                     const std::optional<Grid>& to) try
    : dims_((from ? from : to).value().dims()) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream || std::filesystem::is_directory(path)) throw Error("cannot be read");
  text_ = (std::ostringstream() << stream.rdbuf()).str();
  if (text_.find('\0') != std::string::npos)
    throw Error("expected text in UTF-8, got UTF-16 or no text; save it as CSV");
  const std::set different(flags.columns.begin(), flags.columns.end());
  if (!flags.columns.empty() && (std::ssize(flags.columns) != dims_ || std::ssize(different) != dims_))
    throw Error("expected " + std::to_string(dims_) + " different columns in --points-columns");
  const std::size_t start = text_.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  file_ = (start != std::string::npos && text_[start] == '{' ? read_markups : read_table)(text_, dims_, flags);
  const Grid& known = (from ? from : to).value();
  to_world_ = world_from(file_.format, flags.unit.has_value(), from, known);
  from_other_world_ = inverse(world_from(file_.format, flags.unit.has_value(), to, known));
} catch (const Error& error) {
  const std::string cause = error.what();
  throw Error(path.string() + (cause.starts_with("line ") ? ", " : ": ") + cause);
}

std::vector<Point> PointList::points() const {
  std::vector<Point> points(file_.numbers.size() / dims_);
  for (std::size_t i = 0; i < file_.numbers.size(); ++i)
    points[i / dims_][i % dims_] = number_in(file_.numbers[i], file_.format.decimal_mark.value_or('.')).value_or(NAN);
  for (Point& point : points) point = to_world_(point);
  return points;
}

std::string PointList::text_with(const std::vector<Point>& points) const {
  std::vector<std::size_t> order(file_.numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return file_.numbers[i].data(); });
  std::string text;
  const char* copied = text_.data();
  for (const std::size_t i : order) {
    const std::string_view cell = file_.numbers[i];
    std::array<char, 32> digits = {};
    const double value = from_other_world_(points[i / dims_])[i % dims_] + 0.0;  // No -0.
    std::string number(digits.data(),
                       std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, 9).ptr);
    std::ranges::replace(number, '.', file_.format.decimal_mark.value_or('.'));
    text.append(copied, cell.data());
    const char* const quote = number.find(file_.separator) != std::string::npos && !text.ends_with('"') ? "\"" : "";
    text.append(quote).append(number).append(quote);
    copied = cell.data() + cell.size();
  }
  return text.append(copied, text_.data() + text_.size());
}

}  // namespace align

#include <algorithm>
#include <map>
#include <regex>
#include <span>

#include <weft/error.hpp>

#include "align/point_file.hpp"
#include "align/table.hpp"

namespace align {
namespace {

/// Commas come last, since they may be decimal.
constexpr std::string_view separators = ";\t| ,";
/// Of a name or a remark. std::regex recurses for each letter.
constexpr std::size_t longest_searched = 256;

[[noreturn]] void refuse_at(const Row& row, const std::string& cause) {
  throw weft::Error("line " + std::to_string(row.line) + ": " + cause);
}

std::string lower_case(std::string_view text) {
  std::string lower(text.substr(0, longest_searched));
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::string joined_cells(const Row& row) {
  std::string text;
  for (const std::string_view cell : row.cells) text.append(cell).append(" ");
  return lower_case(text);
}

struct Header {
  std::vector<std::string> names;
  std::vector<std::size_t> columns = {};  ///< From 1.
  std::vector<std::string> units = {};    ///< Of those columns, as they are spelled.
  std::optional<PointSystem> system = {};
};

/// Nothing unless it names each axis once.
std::optional<Header> header_in(const Row& row, int dims) {
  static const std::regex remark_mark(R"(^#\s*(columns\s*=\s*)?)");
  static const std::regex coordinate(
      R"((?:(?:pos|position|point|coord)[ _.]?)?([a-z])(?:[ _.]?coord(?:inate)?|[ _.]?\s*[(\[](.*)[)\]]|[ _.]?(mm|um|px|pixels)|[ _.]([^ _.]+))?)");
  Header header;
  for (const std::string_view cell : row.cells) {
    const std::string name = std::regex_replace(lower_case(cell), remark_mark, "");
    const bool is_unit = (name.starts_with('(') || name.starts_with('[')) && !header.names.empty();
    if (is_unit) header.names.back() = lower_case(header.names.back() + name);
    if (!is_unit && cell != "#") header.names.push_back(name);
  }
  for (const std::string_view axes : {"xyz", "ras", "lps"}) {
    Header found = header;
    for (const char axis : axes.substr(0, dims)) {
      const std::size_t before = found.columns.size();
      for (std::size_t i = 0; i < header.names.size(); ++i) {
        std::smatch match;
        if (!std::regex_match(header.names[i], match, coordinate) || match.str(1)[0] != axis) continue;
        if (match[4].matched && !unit_named(match.str(4))) continue;  // Such as x_error.
        found.columns.push_back(i + 1);
        found.units.push_back(match.str(2) + match.str(3) + match.str(4));
      }
      if (found.columns.size() != before + 1) found.columns.resize(dims + 1);
    }
    if (axes != "xyz") found.system = axes == "ras" ? PointSystem::ras : PointSystem::lps;
    if (std::ssize(found.columns) == dims && (dims == 3 || axes == "xyz")) return found;
  }
  return {};
}

/// A script may write its remark with other separators than its numbers.
std::optional<Header> header_or_remark_in(const Row& row, int dims) {
  std::optional<Header> header = header_in(row, dims);
  const std::string text = joined_cells(row);
  for (const char separator : separators) {
    if (!header && row.is_remark()) header = header_in(rows_of(text, separator).at(0), dims);
  }
  return header;
}

char separator_of(std::string_view text, int dims) {
  return *std::ranges::max_element(separators, {}, [&](char separator) {
    const std::vector<Row> rows = rows_of(text, separator);
    const auto is_point = [&](const Row& row) { return !row.is_remark() && std::ssize(row.numeric_columns()) >= dims; };
    return std::pair(std::ranges::count_if(rows, is_point), !rows.empty() && header_in(rows[0], dims));
  });
}

/// What stands above the points may name their system. Any other hint of a convention needs a flag.
void read_preamble(const Row& row, const PointFormat& flags, PointFormat& format) {
  static const std::regex system(R"(#\s*coordinatesystem\s*=\s*(\w+))"), word("[^ ,;:=()\\[\\]#_.]+");
  const std::string text = joined_cells(row);
  if (std::smatch match; std::regex_search(text, match, system) && !flags.system) {
    const bool is_ras = match[1] == "ras" || match[1] == "0", is_lps = match[1] == "lps" || match[1] == "1";
    if (!is_ras && !is_lps)
      refuse_at(row, "expected the system RAS or LPS, got '" + match.str(1) + "'; give --points-system");
    format.system = is_ras ? PointSystem::ras : PointSystem::lps;
    return;
  }
  for (auto each = std::sregex_iterator(text.begin(), text.end(), word); each != std::sregex_iterator(); ++each) {
    const std::string hint = each->str();
    const auto doubt = [&](const char* flag) {
      refuse_at(row, "cannot tell what '" + hint + "' says of the points; give " + flag);
    };
    if (!format.system && (hint == "lps" || hint == "itk" || hint == "dicom")) doubt("--points-system");
    if (!format.unit && (unit_named(hint) || hint == "ijk" || hint == "unit" || hint == "units"))
      doubt("--points-unit");
    if (format.columns.empty() && (hint == "row" || hint == "col" || hint == "yx" || hint == "zyx"))
      doubt("--points-columns");
  }
}

void adopt(const Header& header, const Row& row, PointFormat& format) {
  if (!format.system) format.system = header.system;
  if (format.columns.empty()) format.columns = header.columns;
  if (format.unit) return;
  if (std::ranges::any_of(header.names, [](const std::string& name) { return name == "unit" || name == "units"; }))
    refuse_at(row, "expected one unit for all points, got a column of units; give --points-unit");
  for (const std::string& unit : header.units) {
    if (unit.empty()) continue;
    if (!unit_named(unit) || (format.unit && format.unit != unit_named(unit)))
      refuse_at(row, "expected one known unit for all axes, got '" + unit + "'; give --points-unit");
    format.unit = unit_named(unit);
  }
}

/// "1,234" is a decimal number only if the rest of the file shows it.
char decimal_mark_of(const PointFile& file) {
  static const std::regex in_thousands(R"([-+]?[1-9]\d{0,2},\d{3})");
  std::string_view example;
  bool has_points = false, has_clear_commas = file.separator == ';';
  for (const std::string_view number : file.numbers) {
    has_points = has_points || number.find('.') != std::string_view::npos;
    if (number.find(',') == std::string_view::npos) continue;
    example = number;
    has_clear_commas = has_clear_commas || !std::regex_match(lower_case(number), in_thousands);
  }
  if (example.empty()) return '.';
  if (has_clear_commas && !has_points) return ',';
  throw weft::Error("cannot tell whether the comma in '" + std::string(example) +
                    "' is decimal; give --points-decimal");
}

}  // namespace

std::optional<PointUnit> unit_named(std::string_view word) {
  static const std::map<PointUnit, std::regex> spellings = {
      {PointUnit::pixel, std::regex("px|(pixel|voxel)s?|vox")},
      {PointUnit::metre, std::regex("m|met(re|er)s?")},
      {PointUnit::centimetre, std::regex("cm|centimet(re|er)s?")},
      {PointUnit::millimetre, std::regex("mm|millimet(re|er)s?")},
      {PointUnit::micron, std::regex("(u|\xC2\xB5|\xCE\xBC)m|microns?|micromet(re|er)s?")}};
  for (const auto& [unit, spelling] : spellings) {
    if (std::regex_match(lower_case(word), spelling)) return unit;
  }
  return {};
}

PointFile read_table(std::string_view text, int dims, const PointFormat& flags) {
  const std::string axes = dims == 2 ? "x and y" : "x, y and z";
  const bool is_slicers = text.substr(0, 64).find("# Markups fiducial file") != std::string_view::npos;
  if (is_slicers && dims == 2) throw weft::Error("expected points in a picture, got 3D Slicer's, which are in space");
  PointFile file = {flags, {}, is_slicers ? ',' : separator_of(text, dims)};
  PointFormat& format = file.format;
  const std::vector<Row> rows = rows_of(text, file.separator);
  if (!rows.empty() && rows.back().has_open_quote) refuse_at(rows.back(), "expected a closing quote, got none");

  // The header is the last row above the points that names the axes.
  auto first = std::ranges::find_if(
      rows, [&](const Row& row) { return !row.is_remark() && std::ssize(row.numeric_columns()) >= dims; });
  std::optional<Header> header;
  auto above = first;
  while (!header && above != rows.begin()) header = header_or_remark_in(*--above, dims);
  if (header) {
    adopt(*header, *above, format);
    first = above + 1;
  }
  for (const Row& row : rows) {
    if ((&row >= std::to_address(first) && !row.is_remark()) || (header && &row == &*above)) continue;
    read_preamble(row, flags, format);
    if (header || row.is_remark() || row.is_title()) continue;
    if (format.columns.empty())
      refuse_at(row, "expected columns named " + axes + ", or only points; give --points-columns");
    const auto has_number = [&](std::size_t column) { return number_in(row.cell(column - 1)).has_value(); };
    if (std::ranges::count_if(format.columns, has_number) == dims - 1 && row.cells.size() > 1)
      refuse_at(row, "expected " + axes + ", got one number too few");
  }
  const bool has_only_points = !header && flags.columns.empty();
  if (has_only_points && first != rows.end()) {
    for (const std::size_t column : first->numeric_columns()) format.columns.push_back(column + 1);
  }

  for (const Row& row : std::span(first, rows.end())) {
    const std::ptrdiff_t numbers = std::ssize(row.numeric_columns());
    if ((row.is_remark() && numbers < dims) || (header && row.cells == above->cells)) continue;
    if (has_only_points && numbers > dims) {
      refuse_at(row, "expected " + axes + ", got " + std::to_string(numbers) +
                         " numbers; name the columns in a header, or give --points-columns");
    }
    const std::size_t expected = header ? header->names.size() : first->cells.size();
    const bool has_more = std::ranges::any_of(std::span(row.cells).subspan(std::min(expected, row.cells.size())),
                                              [](std::string_view cell) { return !cell.empty(); });
    // Between blanks, a missing cell moves the others. 3D Slicer names fewer columns than it writes.
    if (flags.columns.empty() && !is_slicers && (has_more || (file.separator == ' ' && row.cells.size() != expected))) {
      refuse_at(row, "expected " + std::to_string(expected) + " cells as above, got " +
                         std::to_string(row.cells.size()) + "; give --points-columns");
    }
    for (int axis = 0; axis < dims; ++axis) {
      const std::string_view cell = row.cell(format.columns[axis] - 1);
      if (!number_in(cell))
        refuse_at(row, std::string("expected a number for ") + "xyz"[axis] + ", got '" +
                           std::string(cell.substr(0, 40)) + "'");
      file.numbers.push_back(cell);
    }
  }
  if (file.numbers.empty()) throw weft::Error("expected a row with " + axes + " for each point, got none");
  if (!format.decimal_mark) format.decimal_mark = decimal_mark_of(file);
  if (!format.unit && (is_slicers || (header && header->system))) format.unit = PointUnit::millimetre;
  return file;
}

}  // namespace align

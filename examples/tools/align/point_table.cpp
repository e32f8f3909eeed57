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

std::string lower_case(std::string_view text, std::size_t most_letters = longest_searched) {
  std::string lower(text.substr(0, most_letters));
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::string joined_cells(const Row& row) {
  std::string text;
  for (const std::string_view cell : row.cells) text.append(cell).append(" ");
  return text;
}

struct Header {
  std::vector<std::string> names;
  std::vector<std::size_t> columns = {};  ///< From 1.
  std::vector<std::string> units = {};    ///< Of those columns, as they are spelled.
  std::optional<PointSystem> system = {};
};

/// Nothing unless it names each axis once.
std::optional<Header> header_in(const Row& row, int dims, char separator) {
  static const std::regex remark_mark(R"(^#\s*(columns\s*=\s*)?)");
  static const std::regex coordinate(
      R"((?:(?:pos|position|point|coord)[ _.]?)?([a-z])(?:[ _.]?coord(?:inate)?|[ _.]?\s*[(\[](.*)[)\]]|[ _.]?(mm|um|px|pixels)|[ _.]([^ _.]+))?)");
  Header header;
  for (const std::string_view cell : row.cells) {
    const std::string name = std::regex_replace(lower_case(cell), remark_mark, "");
    const bool is_unit = (name.starts_with('(') || name.starts_with('[')) && !header.names.empty();
    if (is_unit) header.names.back() = lower_case(header.names.back() + name);
    if (!is_unit && (cell != "#" || separator != ' ')) header.names.push_back(name);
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
std::optional<Header> header_or_remark_in(const Row& row, int dims, char separator) {
  std::optional<Header> header = header_in(row, dims, separator);
  const std::string text = joined_cells(row);
  for (const char other : separators) {
    if (!header && row.is_remark(dims)) header = header_in(rows_of(text, other).at(0), dims, other);
  }
  return header;
}

bool is_point(const Row& row, int dims) { return !row.is_remark(dims) && std::ssize(row.numeric_columns()) >= dims; }

char separator_of(std::string_view text, int dims) {
  return *std::ranges::max_element(separators, {}, [&](char separator) {
    const std::vector<Row> rows = rows_of(text, separator);
    return std::pair(std::ranges::count_if(rows, [&](const Row& row) { return is_point(row, dims); }),
                     !rows.empty() && header_in(rows[0], dims, separator));
  });
}

/// The flag that settles what a word hints at, unless that is known.
const char* flag_for(const std::string& word, const PointFormat& known) {
  static const std::regex system("lps|.*itk|dicom|posterior"), unit("units?|ijk|j|inch(es)?|ind(ex|ices)"),
      order("rows?|cols?|axis|[xyz]|yx|zyx");
  if (!known.system && std::regex_match(word, system)) return "--points-system";
  if (!known.unit && (unit_named(word) || std::regex_match(word, unit))) return "--points-unit";
  return known.columns.empty() && std::regex_match(word, order) ? "--points-columns" : nullptr;
}

void refuse_hints(const Row& row, std::string_view text, const PointFormat& known) {
  std::string word;
  for (const char letter : lower_case(text, std::string::npos) + ' ') {
    if ((letter >= 'a' && letter <= 'z') || static_cast<unsigned char>(letter) > 127) {
      word += letter;
    } else if (const char* flag = word.empty() ? nullptr : flag_for(lower_case(word), known)) {
      refuse_at(row, "cannot tell what '" + word + "' says of the points; give " + flag);
    } else {
      word.clear();
    }
  }
}

/// What stands above the points may name their system. Any other hint of a convention needs a flag.
void read_preamble(const Row& row, const PointFormat& flags, PointFormat& format) {
  static const std::regex system(R"(#\s*coordinatesystem\s*=\s*(\w+))");
  const std::string text = lower_case(joined_cells(row));
  std::smatch match;
  if (flags.system || !std::regex_search(text, match, system)) return refuse_hints(row, joined_cells(row), format);
  const bool is_ras = match[1] == "ras" || match[1] == "0", is_lps = match[1] == "lps" || match[1] == "1";
  if (!is_ras && !is_lps)
    refuse_at(row, "expected the system RAS or LPS, got '" + match.str(1) + "'; give --points-system");
  format.system = is_ras ? PointSystem::ras : PointSystem::lps;
}

void adopt(const Header& header, const Row& row, PointFormat& format) {
  if (!format.system) format.system = header.system;
  if (format.columns.empty()) format.columns = header.columns;
  if (format.unit) return;
  for (const std::string& unit : header.units) {
    if (unit.empty()) continue;
    if (!unit_named(unit) || (format.unit && format.unit != unit_named(unit)))
      refuse_at(row, "expected one known unit for all axes, in UTF-8; give --points-unit");
    format.unit = unit_named(unit);
  }
}

/// "1,234" is a decimal number only if the rest of the file shows it.
char decimal_mark_of(const PointFile& file) {
  std::string_view example;
  bool has_points = false, has_clear_commas = file.separator == ';';
  for (const std::string_view number : file.numbers) {
    const bool has_point = number.find('.') != std::string_view::npos;
    has_points = has_points || has_point;
    if (number.find(',') == std::string_view::npos) continue;
    if (has_point) return number[number.find_last_of(".,")];
    example = number;
    has_clear_commas =
        has_clear_commas || !number_in(number, '.') || number.starts_with("0,") || number.starts_with("-0,");
  }
  if (example.empty()) return '.';
  if (has_clear_commas && !has_points) return ',';
  throw weft::Error("cannot tell whether the comma in '" + std::string(example) +
                    "' is decimal; give --points-decimal");
}

/// Whether the first row is 0, 1, 2 and so on, above decimal numbers.
bool numbers_its_columns(std::span<const Row> rows) {
  const std::vector<std::size_t> columns = rows[0].numeric_columns();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (rows[0].cells[columns[i]] != std::to_string(i)) return false;
  }
  return rows.size() > 1 && rows[1].cell(columns.back()).find('.') != std::string_view::npos;
}

class TableReader {
 public:
  TableReader(std::string_view text, int dims, const PointFormat& flags)
      : dims_(dims),
        flags_(flags),
        is_slicers_(text.substr(0, 64).find("# Markups fiducial file") != std::string_view::npos),
        file_{flags, {}, is_slicers_ ? ',' : separator_of(text, dims)},
        rows_(rows_of(text, file_.separator)) {}

  PointFile read() {
    if (is_slicers_ && dims_ == 2)
      throw weft::Error("expected points in a picture, got 3D Slicer's, which are in space");
    if (!rows_.empty() && rows_.back().has_open_quote) refuse_at(rows_.back(), "expected a closing quote, got none");
    const std::size_t first = read_header();
    PointFormat& format = file_.format;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const Row& row = rows_[i];
      if (header_ && row.cells == rows_[first - 1].cells) continue;
      if (i < first || row.is_remark(dims_)) read_preamble(row, flags_, format);
      if (i < first && !header_ && first < rows_.size()) check_is_no_header(row, rows_[first], i + 1 == first);
    }
    if (!format.unit && (is_slicers_ || (header_ && header_->system))) format.unit = PointUnit::millimetre;
    for (const Row& row : std::span(rows_).subspan(first)) {
      if (!row.is_remark(dims_) && !(header_ && row.cells == rows_[first - 1].cells)) read_point(row, rows_[first]);
    }
    if (file_.numbers.empty()) throw weft::Error("expected a row with " + axes() + " for each point, got none");
    if (!format.decimal_mark) format.decimal_mark = decimal_mark_of(file_);
    for (const std::string_view number : file_.numbers) {
      if (!number_in(number, *format.decimal_mark))
        throw weft::Error("expected one decimal mark for all numbers, got '" + std::string(number) + "'");
    }
    return file_;
  }

 private:
  std::string axes() const { return dims_ == 2 ? "x and y" : "x, y and z"; }

  /// The header is the last row above the points that names the axes. Gives the first row after it, or else the first
  /// point's.
  std::size_t read_header() {
    const auto point = std::ranges::find_if(rows_, [&](const Row& row) { return is_point(row, dims_); });
    for (auto row = point; row != rows_.begin();) {
      header_ = header_or_remark_in(*--row, dims_, file_.separator);
      if (!header_) continue;
      // Other columns have units of their own, but a name that has no column is a note on the points.
      const std::size_t columns = point != rows_.end() ? point->cells.size() : header_->names.size();
      PointFormat known = {header_->columns, PointUnit::pixel, flags_.system ? flags_.system : header_->system};
      refuse_hints(*row, joined_cells(*row), known);
      adopt(*header_, *row, file_.format);
      known.unit = file_.format.unit;
      for (std::size_t i = columns; i < header_->names.size(); ++i) refuse_hints(*row, header_->names[i], known);
      return row - rows_.begin() + 1;
    }
    const bool is_numbered = point != rows_.end() && numbers_its_columns(std::span(point, rows_.end()));
    if (is_numbered && flags_.columns.empty())
      refuse_at(*point, "cannot tell whether this is pandas' header; if so give --points-columns, else write 0 as 0.0");
    if (!rows_.empty() && rows_[0].cells == std::vector<std::string_view>{"point"} && dims_ == 3 && !flags_.system)
      refuse_at(rows_[0], "elastix's points are in LPS; give --points-system lps --points-columns 1,2,3");
    if (is_numbered) rows_.erase(rows_.begin(), point + 1);
    return is_numbered ? 0 : point - rows_.begin();
  }

  /// Of a row above points that have no header: that it is not one with other names, nor a point that lacks a number.
  void check_is_no_header(const Row& row, const Row& point, bool is_last) const {
    if (row.is_title()) return;
    const auto has_number = [&](std::size_t column) { return is_number(row.cell(column - 1)); };
    if (!row.is_remark(dims_) && row.cells.size() > 1 && std::ranges::count_if(flags_.columns, has_number) == dims_ - 1)
      refuse_at(row, "expected " + axes() + ", got one number too few");
    const std::string words = joined_cells(row).substr(1);
    const std::vector<Row> names = rows_of(words, ' ');
    const bool has_a_word_for_each = !names.empty() && names[0].cells.size() == point.cells.size();
    if (flags_.columns.empty() && (!row.is_remark(dims_) || (is_last && has_a_word_for_each)))
      refuse_at(row, "expected columns named " + axes() + ", or only points; give --points-columns");
  }

  void read_point(const Row& row, const Row& first) {
    std::vector<std::size_t> columns = file_.format.columns;
    if (columns.empty()) {
      for (const std::size_t column : (is_point(row, dims_) ? row : first).numeric_columns())
        columns.push_back(column + 1);
      if (std::ssize(columns) != dims_) {
        refuse_at(row, "expected " + axes() + ", got " + std::to_string(columns.size()) +
                           " numbers; name the columns in a header, or give --points-columns");
      }
    } else if (header_ && flags_.columns.empty() && !is_slicers_) {
      // Between blanks, a missing cell moves the others. 3D Slicer names fewer columns than it writes.
      const std::size_t named = header_->names.size();
      const bool has_more = !std::ranges::all_of(std::span(row.cells).subspan(std::min(named, row.cells.size())),
                                                 &std::string_view::empty);
      if (has_more || (file_.separator == ' ' && row.cells.size() != named)) {
        refuse_at(row, "expected " + std::to_string(named) + " cells as above, got " +
                           std::to_string(row.cells.size()) + "; give --points-columns, counted in this row");
      }
    }
    const auto is_empty = [&](std::size_t column) { return row.cell(column - 1).empty(); };
    if (is_slicers_ && std::ranges::all_of(columns, is_empty)) return;  // It has not been placed yet.
    for (int axis = 0; axis < dims_; ++axis) {
      const std::string_view cell = row.cell(columns[axis] - 1);
      if (!is_number(cell))
        refuse_at(row, std::string("expected a number for ") + "xyz"[axis] + ", got '" +
                           std::string(cell.substr(0, 40)) + "'");
      file_.numbers.push_back(cell);
    }
    for (const std::string_view cell : row.cells) {
      const std::string word = lower_case(cell);
      if (word == "lps" || (word.size() > 1 && word.size() < 8 && !is_number(word) && unit_named(word)))
        refuse_hints(row, word, file_.format);
    }
  }

  int dims_;
  const PointFormat& flags_;
  bool is_slicers_;
  PointFile file_;
  std::vector<Row> rows_;
  std::optional<Header> header_;
};

}  // namespace

std::optional<PointUnit> unit_named(std::string_view word) {
  static const std::map<PointUnit, std::regex> spellings = {
      {PointUnit::pixel, std::regex("px|(pixel|voxel)s?|vox")},
      {PointUnit::metre, std::regex("m|met(re|er)s?")},
      {PointUnit::centimetre, std::regex("cm|centimet(re|er)s?")},
      {PointUnit::millimetre, std::regex("mm|millimet(re|er)s?")},
      {PointUnit::nanometre, std::regex("nm|nanomet(re|er)s?")},
      {PointUnit::micron, std::regex("(u|\xC2\xB5|\xCE\xBC)m|microns?|micromet(re|er)s?")}};
  for (const auto& [unit, spelling] : spellings) {
    if (std::regex_match(lower_case(word), spelling)) return unit;
  }
  return {};
}

PointFile read_table(std::string_view text, int dims, const PointFormat& flags) {
  return TableReader(text, dims, flags).read();
}

}  // namespace align

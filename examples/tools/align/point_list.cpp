#include "align/point_list.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <optional>
#include <regex>
#include <span>
#include <sstream>
#include <utility>

namespace align {
namespace {

using Cells = std::vector<std::string_view>;
struct Row {
  std::size_t line;
  Cells cells;
  bool has_open_quote = false;
};

std::string_view trimmed(std::string_view cell) {
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    for (const std::string_view padding : {" ", "\t", "\"", "\xC2\xA0", "\xEF\xBB\xBF"}) {
      if (cell.starts_with(padding)) cell.remove_prefix(padding.size()), has_shrunk = true;
      if (cell.ends_with(padding)) cell.remove_suffix(padding.size()), has_shrunk = true;
    }
  }
  return cell;
}

/// Quotes may hold separators and line ends. Blanks between numbers are one separator.
std::vector<Row> rows_of(std::string_view text, char separator) {
  std::vector<Row> rows = {{1, {}}};
  std::size_t begin = 0, line = 1;
  bool is_quoted = false;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    const char letter = i < text.size() ? text[i] : '\n';
    const bool ends_line = letter == '\n' || (letter == '\r' && text.substr(i, 2) != "\r\n");
    line += ends_line ? 1 : 0;
    if (letter == '"' && (is_quoted || trimmed(text.substr(begin, i - begin)).empty() || text[i - 1] == '"'))
      is_quoted = !is_quoted;
    if ((is_quoted && i < text.size()) ||
        (!ends_line && (letter == '\t' && separator == ' ' ? ' ' : letter) != separator))
      continue;
    const std::string_view cell = trimmed(text.substr(begin, i - begin - (i > begin && text[i - 1] == '\r' ? 1 : 0)));
    if (separator != ' ' || !cell.empty()) rows.back().cells.push_back(cell);
    rows.back().has_open_quote = is_quoted;
    begin = i + 1;
    if (ends_line) rows.push_back({line, {}});
  }
  std::erase_if(rows, [](const Row& row) { return std::ranges::all_of(row.cells, &std::string_view::empty); });
  return rows;
}

std::optional<double> number_in(std::string_view cell) {
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (text.starts_with("\xE2\x88\x92")) text.replace(0, 3, "-");  // A typeset minus.
  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

std::vector<std::size_t> numeric_columns(const Row& row) {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    if (number_in(row.cells[i])) columns.push_back(i);
  }
  return columns;
}

/// Those named x, y and z, perhaps with a unit, in that order; or none.
std::vector<std::size_t> named_columns(const Row& row, int dims) {
  static const std::regex name(
      R"((?:#\s*)?(?:(?:pos|position|point|coord)[ _.]?)?([xyz])(?:[ _.]?(?:mm|um|px|pixels|coord|coordinate)|\s*[(\[].*[)\]])?)",
      std::regex::icase);
  std::vector<std::size_t> columns;
  for (const char axis : std::string_view("xyz").substr(0, dims)) {
    const auto is_named = [&](std::string_view cell) {
      std::cmatch match;
      return cell.size() < 64 && std::regex_match(cell.data(), cell.data() + cell.size(), match, name) &&
             std::tolower(*match[1].first) == axis;
    };
    if (std::ranges::count_if(row.cells, is_named) != 1) return {};
    columns.push_back(std::ranges::find_if(row.cells, is_named) - row.cells.begin());
  }
  return columns;
}

// Commas come last among those that split equally well, since they may be decimal.
std::vector<Row> best_rows(std::string_view text, int dims) {
  std::vector<Row> best;
  std::pair<std::ptrdiff_t, std::ptrdiff_t> most = {-1, 0};
  for (const char separator : {';', '\t', '|', ',', ' '}) {
    std::vector<Row> rows = rows_of(text, separator);
    const auto count = std::ranges::count_if(rows, [&](const Row& row) {
      return std::ssize(numeric_columns(row)) >= dims || !named_columns(row, dims).empty();
    });
    // "1,5 2,5" has two numbers either way, but a cell is left over at the commas.
    const auto all_numbers = std::ranges::count_if(rows, [&](const Row& row) {
      return std::ssize(row.cells) == dims && numeric_columns(row).size() == row.cells.size();
    });
    if (std::pair(count, all_numbers) > most) best = std::move(rows), most = {count, all_numbers};
  }
  return best;
}

}  // namespace

PointList::PointList(const std::filesystem::path& path, int dims) {
  const auto refuse = [&](const std::string& cause, std::size_t line = 0) {
    throw weft::Error(path.string() + (line > 0 ? ", line " + std::to_string(line) : "") + ": " + cause);
  };
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) refuse("cannot be read");
  text_ = (std::ostringstream() << file.rdbuf()).str();
  if (text_.find('\0') != std::string::npos) refuse("expected text in UTF-8, got UTF-16 or no text; save it as CSV");
  if (text_.find("CoordinateSystem = LPS") != std::string::npos)
    refuse("expected points in RAS, got a file marked LPS");
  const std::string axes = dims == 2 ? "x and y" : "x, y and z";

  std::vector<Row> rows = best_rows(text_, dims);
  if (!rows.empty() && rows.back().has_open_quote) refuse("expected a closing quote, got none", rows.back().line);
  const auto header = std::ranges::find_if(rows, [&](const Row& row) { return !named_columns(row, dims).empty(); });
  const bool has_header = header != rows.end();
  const auto first = has_header
                         ? header + 1
                         : std::ranges::find_if(rows, [](const Row& row) { return numeric_columns(row).size() >= 2; });
  if (first == rows.end()) refuse("expected a row with " + axes + " for each point, got none");
  const std::vector<std::size_t> columns = has_header ? named_columns(*header, dims) : numeric_columns(*first);
  if (!has_header) {
    if (std::ssize(columns) != dims)
      refuse("expected " + axes + ", got " + std::to_string(columns.size()) + " numbers; name the columns in a header",
             first->line);
    for (const Row& row : std::span(rows.begin(), first)) {
      if (!row.cells[0].starts_with('#') && row.cells.size() == first->cells.size() && !numeric_columns(row).empty())
        refuse("expected " + axes + ", got one number", row.line);
    }
    const auto has_name = [&](std::size_t column) {
      return column < first[-1].cells.size() && !first[-1].cells[column].empty();
    };
    if (first != rows.begin() && first[-1].cells.size() == first->cells.size() &&
        !first[-1].cells[0].starts_with('#') && std::ranges::all_of(columns, has_name))
      refuse("expected columns named " + axes + ", got other names", first[-1].line);
  }
  for (const Row& row : std::span(first, rows.end())) {
    const bool is_remark = row.cells[0].starts_with('#') && numeric_columns(row).size() < columns.size();
    if (is_remark || (has_header && !named_columns(row, dims).empty())) continue;
    if (row.cells.size() > (has_header ? header : first)->cells.size() && number_in(row.cells.back()))
      refuse("expected no more cells than the first row has; are the commas decimal?", row.line);
    Point& point = points_.emplace_back();
    for (int axis = 0; axis < dims; ++axis) {
      const std::string_view cell = columns[axis] < row.cells.size() ? row.cells[columns[axis]] : "";
      const std::optional<double> value = number_in(cell);
      if (!value)
        refuse(std::string("expected a number for ") + "xyz"[axis] + ", got '" + std::string(cell.substr(0, 40)) + "'",
               row.line);
      point[axis] = *value;
      has_decimal_commas_ |= cell.find(',') != std::string_view::npos;
      const auto begin = static_cast<std::size_t>(cell.data() - text_.data());
      numbers_.push_back({begin, begin + cell.size(), points_.size() - 1, axis});
    }
  }
  std::ranges::sort(numbers_, {}, &Number::begin);
}

std::string PointList::text_with(const std::vector<Point>& points) const {
  std::string text;
  std::size_t copied = 0;
  for (const auto& [begin, end, point, axis] : numbers_) {
    char digits[32];
    std::string number(digits,
                       std::to_chars(digits, std::end(digits), points[point][axis], std::chars_format::general, 9).ptr);
    // A bare cell of a file that commas divide has no decimal comma, even if a quoted one does.
    const bool is_divided_by_commas = text_.compare(end, 1, ",") == 0 || (begin > 0 && text_[begin - 1] == ',');
    if (has_decimal_commas_ && !is_divided_by_commas) std::ranges::replace(number, '.', ',');
    text.append(text_, copied, begin - copied).append(number);
    copied = end;
  }
  return text.append(text_, copied);
}

}  // namespace align

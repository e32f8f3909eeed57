#include "align/table.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <string>
#include <utility>

namespace align {
namespace {

std::string_view trimmed(std::string_view cell) {
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    for (const std::string_view padding : {" ", "\t", "\"", "\xC2\xA0", "\xEF\xBB\xBF"}) {
      if (cell.starts_with(padding)) cell.remove_prefix(padding.size()), has_shrunk = true;
      if (cell.ends_with(padding)) cell.remove_suffix(padding.size()), has_shrunk = true;
    }
  }
  return cell;
}

}  // namespace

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

std::optional<double> number_in(std::string_view cell, char decimal_mark) {
  if (cell.starts_with(',') || cell.ends_with(',')) return {};
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (text.starts_with("\xE2\x88\x92")) text.replace(0, 3, "-");  // A typeset minus.
  const char grouping_mark = decimal_mark == ',' ? '.' : ',';
  for (std::size_t end = std::min(text.find(decimal_mark), text.size()); end > 4 && text[end - 4] == grouping_mark;)
    text.erase(end -= 4, 1);
  if (text.find(grouping_mark) != std::string::npos) return {};
  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

bool Row::is_remark(int dims) const {
  const std::string_view first = cells[0];
  if (!first.starts_with('#')) return false;
  if (first == "#" || first.starts_with("# ")) return true;
  const bool is_error = first == "#N/A" || first.ends_with('!') || first.ends_with('?');
  return !is_error && std::ssize(numeric_columns()) < dims;
}

bool Row::is_title() const {
  return std::ranges::count_if(cells, std::not_fn(&std::string_view::empty)) == 1 && numeric_columns().empty();
}

std::vector<std::size_t> Row::numeric_columns() const {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (is_number(cells[i])) columns.push_back(i);
  }
  return columns;
}

}  // namespace align

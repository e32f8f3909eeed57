// Text as rows of cells. The cells are views into it, so that one can be replaced and the rest kept.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace align {

struct Row {
  std::size_t line;
  std::vector<std::string_view> cells;  ///< Without blanks and quotes around them.
  bool has_open_quote = false;

  /// Empty beyond the last.
  std::string_view cell(std::size_t column) const { return column < cells.size() ? cells[column] : ""; }
  /// It starts with #, and not with a spreadsheet's error such as #DIV/0!.
  bool is_remark() const;
  /// It has one cell of text, and nothing else.
  bool is_title() const;
  std::vector<std::size_t> numeric_columns() const;
};

/// Leaves out empty rows. Quotes may hold separators and line ends. With a blank, any run of blanks and tabs separates.
std::vector<Row> rows_of(std::string_view text, char separator);
/// A finite number, with a decimal point or comma.
std::optional<double> number_in(std::string_view cell);

}  // namespace align

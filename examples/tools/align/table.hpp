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
  /// It starts with #, and that is neither a point's label, as in #1, nor a spreadsheet's error, as in #DIV/0!.
  bool is_remark(int dims) const;
  /// It has one cell of text, and nothing else.
  bool is_title() const;
  std::vector<std::size_t> numeric_columns() const;
};

/// Leaves out empty rows. Quotes may hold separators and line ends. With a blank, any run of blanks and tabs separates.
std::vector<Row> rows_of(std::string_view text, char separator);
/// A finite number with this decimal mark, a point or a comma. The other one may group thousands.
std::optional<double> number_in(std::string_view cell, char decimal_mark);
/// With either mark.
inline bool is_number(std::string_view cell) { return number_in(cell, '.') || number_in(cell, ','); }

}  // namespace align

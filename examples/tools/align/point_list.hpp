// A table of points, as a spreadsheet or a script saves it. Writing it again changes nothing but the coordinates.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "align/matrix.hpp"

namespace align {

class PointList {
 public:
  /// Throws, naming the line, if a row's coordinates cannot be told.
  PointList(const std::filesystem::path& path, int dims);

  const std::vector<Point>& points() const { return points_; }
  /// The file's text with these points in their place.
  std::string text_with(const std::vector<Point>& points) const;

 private:
  /// Where a coordinate stands in the text.
  struct Number {
    std::size_t begin, end, point;
    int axis;
  };

  std::string text_;
  bool has_decimal_commas_ = false;
  std::vector<Point> points_;
  std::vector<Number> numbers_;
};

}  // namespace align

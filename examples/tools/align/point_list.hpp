// A file of points. Writing it again changes nothing but the coordinates, which keep their unit and system.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "align/point_file.hpp"
#include "align/scan.hpp"

namespace align {

class PointList {
 public:
  /// The points lie in the scan `from`, and are to go to the scan `to`. One of those may be unknown. Throws if the
  /// file leaves their columns, unit or system in doubt.
  PointList(const std::filesystem::path& path, const PointFormat& flags, const std::optional<Grid>& from,
            const std::optional<Grid>& to);
  PointList(const PointList&) = delete;

  /// In the world.
  std::vector<Point> points() const;
  /// The file's text with these points of the other world in their place.
  std::string text_with(const std::vector<Point>& points) const;

 private:
  std::string text_;
  PointFile file_;  ///< Points into text_.
  int dims_;
  Matrix to_world_, from_other_world_;
};

}  // namespace align

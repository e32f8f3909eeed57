// Finding how far to go in one direction.
#pragma once

#include <functional>

namespace weft::detail {

/// The loss, and its slope, at some length along the line.
struct LinePoint {
  double length, loss, slope;
};

/// A length that meets the strong Wolfe conditions, or else the best that was seen, which may be 0. The slope at
/// `start` is negative. Lengths within `resolution` of each other count as one, and a loss that is not finite as too
/// far.
double search_line(const LinePoint& start, double first_length, double resolution,
                   const std::function<LinePoint(double)>& point_at);

}  // namespace weft::detail

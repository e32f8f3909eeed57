// Bracketing and zooming, as in Nocedal and Wright's Numerical Optimization, section 3.5, in one loop.
#include "autodiff/training/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace weft::detail {
namespace {

/// The share of the promised decrease that must come true, and of the slope that may remain.
constexpr double sufficient_decrease = 1e-4, remaining_slope = 0.9;
constexpr int most_trials = 25;
constexpr double growth_without_bracket = 4;

/// The minimum of the cubic through both, kept a tenth of the way from either.
double between(const LinePoint& a, const LinePoint& b) {
  const double span = b.length - a.length, bend = a.slope + b.slope - 3 * (b.loss - a.loss) / span;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), span);
  const double share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return a.length + span * (std::isnan(share) ? 0.5 : std::clamp(share, 0.1, 0.9));
}

}  // namespace

double search_line(const LinePoint& start, double first_length, double resolution,
                   const std::function<LinePoint(double)>& point_at) {
  LinePoint best = start;
  std::optional<LinePoint> far;  // With `best`, it encloses a minimum.
  double length = first_length;
  for (int trial = 0; trial < most_trials; ++trial) {
    const LinePoint point = point_at(length);
    const bool has_fallen =
        point.loss <= start.loss + sufficient_decrease * length * start.slope && point.loss < best.loss;
    if (has_fallen && std::isfinite(point.loss) && std::isfinite(point.slope)) {
      if (std::abs(point.slope) <= -remaining_slope * start.slope) return length;
      if (point.slope * (length - best.length) >= 0) far = best;
      best = point;
    } else {
      far = point;
    }
    if (far && std::abs(far->length - best.length) <= resolution) break;
    length = far ? between(best, *far) : growth_without_bracket * length;
  }
  return best.length;
}

}  // namespace weft::detail

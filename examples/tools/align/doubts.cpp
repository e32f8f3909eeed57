#include "align/doubts.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace align {
namespace {

/// docs/align.md says what right and wrong poses reach. An unlikely pose needs more evidence.
constexpr double least_agreement = 0.22, least_agreement_if_unlikely = 0.5;
/// A fit can place a few regions whatever they show, so among few, this many must stay, or most of them.
constexpr double least_staying_regions = 14, most_regions = 0.6;
constexpr double least_overlap = 0.15;
/// Between volumes, whose headers say how large things are. A brain that is enlarged to fill a scalp grows by a fifth.
constexpr double most_scale = 1.4, most_growth = 1.18;
/// Of the overlap that the headers give. A turn by 45 degrees leaves 0.7.
constexpr double least_kept_overlap = 0.6;

template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  ((text << std::fixed << std::setprecision(2)) << ... << parts);
  return text.str();
}

bool scales_volume_beyond(double factor, const Transform& transform) {
  if (transform.fixed.dims() != 3) return false;
  const auto [least, greatest] = stretches_of(transform.matrix, transform.fixed);
  return greatest > factor || least < 1 / factor;
}

}  // namespace

bool is_resized(const Transform& transform) { return scales_volume_beyond(most_growth, transform); }

std::vector<std::string> doubts_about(const Alignment& result) {
  const Transform& transform = result.transform;
  std::vector<std::string> doubts;
  const auto [agreement, regions] = result.agreement;
  const double needed = std::clamp(least_staying_regions / std::max(regions, 1.0), least_agreement, most_regions);
  if (agreement < needed)
    doubts.push_back(text_of("few regions match best where they lie (agreement ", agreement, ", below ", needed, ")"));
  if (result.overlap < least_overlap)
    doubts.push_back(text_of("the overlap is only ", result.overlap, " of the smaller scan"));
  if (agreement >= least_agreement_if_unlikely) return doubts;

  if (is_distorted(transform.matrix, transform.fixed) || scales_volume_beyond(most_scale, transform)) {
    const auto [least, greatest] = stretches_of(transform.matrix, transform.fixed);
    doubts.push_back(text_of("it scales lengths by ", least, " to ", greatest));
  }
  const double before = transform.fixed.dims() == 3 ? overlap_under(Matrix(), transform.fixed, *transform.moving) : 0;
  if (result.overlap < least_kept_overlap * before)
    doubts.push_back(text_of("the overlap falls from ", before, " to ", result.overlap, " of the smaller scan"));
  return doubts;
}

}  // namespace align

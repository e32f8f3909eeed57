#include "align/doubts.hpp"

#include <iomanip>
#include <sstream>

#include "align/fits.hpp"

namespace align {
namespace {

constexpr double least_similarity_of_pictures = 0.4;  // Unrelated photographs reach 0.2 to 0.3.
// Two heads that lie wrongly reach 0.1. Right poses have 0.2 across contrasts, and less before a deformation is undone.
constexpr double least_distinctness = 0.15, least_distinctness_before_deformation = 0.11;
constexpr double least_overlap = 0.15;
/// Between volumes, whose headers say how large things are.
constexpr double most_scale = 1.4;
// A brain that is enlarged to fill a scalp grows by a fifth, and reaches a distinctness of 0.3 or so.
constexpr double most_growth = 1.18, least_distinctness_after_growth = 0.5;
/// Of the overlap that the headers give. A turn by 45 degrees leaves 0.7.
constexpr double least_kept_overlap = 0.6;
/// In pixels of the level: about a window.
constexpr double distinct_shift = 4;

template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  ((text << std::fixed << std::setprecision(2)) << ... << parts);
  return text.str();
}

std::optional<std::string> doubt_of_similarity(const Alignment& result, const Options& options) {
  if (result.transform.fixed.dims() == 2 && result.metric != Metric::mi &&
      result.similarity < least_similarity_of_pictures)
    return text_of("the similarity is only ", result.similarity);
  if (result.distinctness <
      (options.model == Model::deformable ? least_distinctness_before_deformation : least_distinctness))
    return text_of("the similarity is hardly lower a few pixels away (distinctness ", result.distinctness, ")");
  return {};
}

std::optional<std::string> doubt_of_overlap(const Alignment& result) {
  if (result.overlap < least_overlap) return text_of("the overlap is only ", result.overlap, " of the smaller scan");
  const Transform& transform = result.transform;
  if (transform.fixed.dims() == 2) return {};
  const double before = overlap_under(Matrix(), transform.fixed, *transform.moving);
  if (result.overlap >= least_kept_overlap * before) return {};
  return text_of("the overlap falls from ", before, " to ", result.overlap, " of the smaller scan");
}

bool scales_volume_beyond(double factor, const Transform& transform) {
  if (transform.fixed.dims() != 3) return false;
  const auto [least, greatest] = stretches_of(transform.matrix, transform.fixed);
  return greatest > factor || least < 1 / factor;
}

bool is_scale_doubtful(const Alignment& result) {
  return is_distorted(result.transform.matrix, result.transform.fixed) ||
         (is_resized(result.transform) && result.distinctness < least_distinctness_after_growth);
}

}  // namespace

bool is_resized(const Transform& transform) { return scales_volume_beyond(most_growth, transform); }

void measure(const LevelPair& level, weft::Impl impl, Alignment& result) {
  const Matrix& matrix = result.transform.matrix;
  const Grid& grid = level.fixed.grid;
  result.similarity = likeness_under(matrix, level, impl).similarity;
  result.overlap = overlap_under(matrix, grid, level.moving.grid);
  double nearby = 0;
  for (int axis = 0; axis < grid.dims(); ++axis) {
    for (const double way : {-1, 1}) {
      Point shift = {};
      shift[axis] = way * distinct_shift * grid.finest();
      try {
        nearby += likeness_under(matrix * translation(shift), level, impl).similarity / (2 * grid.dims());
      } catch (const weft::Error&) {
        continue;  // A thin slab has left the other scan.
      }
    }
  }
  result.distinctness = (result.similarity - nearby) / std::max(1 - nearby, 1e-6);
}

bool is_clear_match(const Alignment& result, const Options& options) {
  return !doubt_of_similarity(result, options) && !doubt_of_overlap(result) && !is_scale_doubtful(result);
}

std::vector<std::string> doubts_about(const Alignment& result, const Options& options) {
  std::vector<std::string> doubts;
  if (is_scale_doubtful(result) || scales_volume_beyond(most_scale, result.transform)) {
    const auto [least, greatest] = stretches_of(result.transform.matrix, result.transform.fixed);
    doubts.push_back(text_of("it scales lengths by ", least, " to ", greatest));
  }
  for (const std::optional<std::string>& doubt : {doubt_of_overlap(result), doubt_of_similarity(result, options)}) {
    if (doubt) doubts.push_back(*doubt);
  }
  return doubts;
}

}  // namespace align

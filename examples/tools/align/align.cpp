// Which search, metric and model a pair of scans gets.
#include "align/align.hpp"

#include <exception>

#include "align/doubts.hpp"
#include "align/fits.hpp"
#include "align/search.hpp"

namespace align {

using namespace weft;

namespace {

/// Local correlation is the metric if this much of it has one sign.
constexpr double one_signed_share = 0.96;
/// An affine map must lower a rigid one's loss by this share. Noise, blur and shading alone gain it some.
constexpr double least_gain = 0.08, least_gain_in_information = 0.05;
/// Or raise the local correlation by this much, where that is low for other reasons, as between two people.
constexpr double least_rise = 0.005;
/// Below these, a fit may be only nearly right, and another search is worth its time.
constexpr double clear_agreement = 0.5, clear_agreement_of_volumes = 0.35;
/// In pixels of the level: about a window.
constexpr double distinct_shift = 4;

using Search = Matrix (*)(const Pyramid& fixed, const Pyramid& moving, const Options& options);

class Attempt {
 public:
  /// Fits all but a deformation, from one search's pose.
  Attempt(const Pyramid& fixed, const Pyramid& moving, Search search, const Options& options)
      : fixed_(fixed), moving_(moving), options_(options) {
    const Matrix pose = options.search ? search(fixed, moving, options) : options.initial.value_or(Matrix());
    levels = plan_levels(fixed, moving, pose, static_cast<double>(options.max_pixels));
    result = {{fixed.grid(), pose, {}, moving.grid()}, options.model, options.metric};
    const bool is_picture = fixed.grid().dims() == 2, is_by_correlation = search == search_by_correlation;
    if (options.metric == Metric::automatic)
      result.metric = (is_picture ? is_by_correlation : is_one_signed()) ? Metric::ncc : Metric::mi;
    const bool is_open = options.model == Model::automatic || options.model == Model::deformable;
    if (is_open) result.model = Model::affine;
    if (is_open && !is_picture && !is_by_correlation) {
      fit_rigid_or_affine();
    } else {
      example::Progress progress("fitting the matrix", std::ssize(levels) * options.steps);
      for (const LevelPair& level : levels) fit_matrix(level, options, result, progress);
    }
    result.agreement = agreement_of(result);
    result.overlap = overlap_under(result.transform.matrix, fixed.grid(), moving.grid());
    result.warnings = doubts_about(result);
  }

  std::vector<LevelPair> levels;
  Alignment result;

 private:
  std::span<const LevelPair> coarse_levels() const {
    return std::span(levels).first(std::max<std::size_t>(levels.size() - 1, 1));
  }

  bool is_one_signed() const {
    const Likeness likeness = likeness_under(result.transform.matrix, coarse_levels().back(), options_.impl);
    return likeness.signed_similarity > one_signed_share * likeness.similarity;
  }

  Agreement agreement_of(const Alignment& fit) const {
    return agreement_under(fit.transform.matrix, fixed_, moving_, options_.impl);
  }

  // Both go through the coarse levels. The rigid one goes on, unless the affine one is clearly better.
  void fit_rigid_or_affine() {
    example::Progress progress("fitting the matrix", (2 * std::ssize(coarse_levels()) + 1) * options_.steps);
    Alignment affine = result;
    result.model = Model::rigid;
    double rigid_loss = 0, affine_loss = 0;
    for (const LevelPair& level : coarse_levels()) {
      rigid_loss = fit_matrix(level, options_, result, progress);
      affine_loss = fit_matrix(level, options_, affine, progress);
    }
    const double least = result.metric == Metric::mi ? -least_gain_in_information * rigid_loss
                                                     : std::min(least_gain * rigid_loss, least_rise);
    if (rigid_loss - affine_loss > least && !is_distorted(affine.transform.matrix, result.transform.fixed) &&
        (!is_resized(affine.transform) || agreement_of(affine).share > agreement_of(result).share))
      result = affine;
    fit_matrix(levels.back(), options_, result, progress);
  }

  const Pyramid &fixed_, &moving_;
  Options options_;
};

/// Each is tried only if those before found no clear match.
std::vector<Search> searches_for(int dims, const Options& options) {
  std::vector<Search> searches = {search_by_information, search_by_correlation};
  if (dims == 2 && options.metric != Metric::mi) std::swap(searches[0], searches[1]);
  if (dims == 3)
    searches.insert(searches.begin() + 1, {search_by_rigid_correlation, search_closely, search_every_way_up});
  if (dims == 3 && keeps_lengths(options.model)) searches.pop_back();
  if (!options.search || options.initial) searches.resize(1);
  return searches;
}

Attempt best_attempt(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  std::optional<Attempt> best;
  std::exception_ptr failure;
  for (const Search search : searches_for(fixed.grid().dims(), options)) {
    try {
      Attempt attempt(fixed, moving, search, options);
      const auto rank = [](const Alignment& fit) { return std::pair(fit.warnings.empty(), fit.agreement.share); };
      if (!best || rank(attempt.result) > rank(best->result)) best.emplace(std::move(attempt));
      if (rank(best->result) >=
          std::pair(true, fixed.grid().dims() == 2 ? clear_agreement : clear_agreement_of_volumes))
        break;
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (!best) std::rethrow_exception(failure);
  return *std::move(best);
}

void measure_similarity(const LevelPair& level, Impl impl, Alignment& result) {
  const Matrix& matrix = result.transform.matrix;
  const Grid& grid = level.fixed.grid;
  result.similarity = likeness_under(matrix, level, impl).similarity;
  double nearby = 0;
  for (int axis = 0; axis < grid.dims(); ++axis) {
    for (const double way : {-1, 1}) {
      Point shift = {};
      shift[axis] = way * distinct_shift * grid.finest();
      try {
        nearby += likeness_under(matrix * translation(shift), level, impl).similarity / (2 * grid.dims());
      } catch (const Error&) {
        continue;  // A thin slab has left the other scan.
      }
    }
  }
  result.distinctness = (result.similarity - nearby) / std::max(1 - nearby, 1e-6);
}

}  // namespace

Alignment align_scans(const Scan& fixed, const Scan& moving, const Options& options) {
  if (moving.grid.dims() != fixed.grid.dims()) throw Error("expected two pictures or two volumes, got one of each");
  const Pyramid fixed_pyramid(fixed, "FIXED"), moving_pyramid(moving, "MOVING");
  Attempt attempt = best_attempt(fixed_pyramid, moving_pyramid, options);
  Alignment& result = attempt.result;
  measure_similarity(attempt.levels.back(), options.impl, result);
  if (options.model == Model::deformable) fit_deformation(attempt.levels, options, result);
  // A homography is only defined up to a factor; by custom its last entry is 1.
  const double last = result.transform.matrix.at[3][3];
  for (auto& row : result.transform.matrix.at) {
    for (double& entry : row) entry /= last;
  }
  return result;
}

}  // namespace align

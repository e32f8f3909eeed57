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
constexpr double distinctness_by_chance = 0.1;

using Search = Matrix (*)(const Pyramid& fixed, const Pyramid& moving, const Options& options);

class Attempt {
 public:
  /// Fits all but a deformation, from one search's pose.
  Attempt(const Pyramid& fixed, const Pyramid& moving, Search search, const Options& options) : options_(options) {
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
    measure(levels.back(), options.impl, result);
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

  double distinctness_of(Alignment fit) const {
    measure(levels.back(), options_.impl, fit);
    return fit.distinctness;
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
        (!is_resized(affine.transform) || distinctness_of(affine) > distinctness_of(result)))
      result = affine;
    fit_matrix(levels.back(), options_, result, progress);
  }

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
      const bool is_clear = is_clear_match(attempt.result, options);
      const auto beats_chance = [](const Attempt& one) { return one.result.distinctness > distinctness_by_chance; };
      // Among doubtful fits the earliest is the likeliest, since its search was the narrowest.
      if (!best || is_clear || (!beats_chance(*best) && beats_chance(attempt))) best = std::move(attempt);
      if (is_clear) break;
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (!best) std::rethrow_exception(failure);
  return *std::move(best);
}

}  // namespace

Alignment align_scans(const Scan& fixed, const Scan& moving, const Options& options) {
  if (moving.grid.dims() != fixed.grid.dims()) throw Error("expected two pictures or two volumes, got one of each");
  const Pyramid fixed_pyramid(fixed, "FIXED"), moving_pyramid(moving, "MOVING");
  Attempt attempt = best_attempt(fixed_pyramid, moving_pyramid, options);
  Alignment& result = attempt.result;
  if (options.model == Model::deformable) fit_deformation(attempt.levels, options, result);
  result.warnings = doubts_about(result, options);
  // A homography is only defined up to a factor; by custom its last entry is 1.
  const double last = result.transform.matrix.at[3][3];
  for (auto& row : result.transform.matrix.at) {
    for (double& entry : row) entry /= last;
  }
  return result;
}

}  // namespace align

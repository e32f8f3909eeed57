#include <cmath>

#include "align/probes.hpp"
#include "align/search.hpp"
#include "align/transform.hpp"

namespace align {

using namespace weft;

namespace {

struct Effort {
  double coarse_pixels = 28;  ///< Across the larger scan.
  int steps_each_way = 2;     ///< Of shifts, along an axis.
  int most_probes = 6144;     ///< In the final. Earlier rounds have a fixed share of them.
  bool omits_background = false;
};
/// A step of a shift is this many coarse pixels.
constexpr double shift_step = 2.5;
constexpr double darkest_content = 0.15;
/// Where the scans lie, or where the user starts them, wins a near tie: a symmetric scan is not turned over.
constexpr double head_start_by_information = 1.02;
constexpr std::size_t poses_per_batch = 256, semifinalists = 24, finalist_poses = 3;

/// In the world. Anything that is not dark counts alike, whatever its contrast.
Point centre_of_content(const Level& level) {
  const Tensor weights = level.valid * minimum(level.image, 0.3),
               field = positions(level.grid.to_world(), level.grid.size);
  const std::vector<double> centre = (sum(flatten(field * weights, 2), 2) / (sum(weights) + 1e-9)).to_vector<double>();
  return {centre[0], centre[1], centre.size() > 2 ? centre[2] : 0};
}

std::vector<Point> places_around(const Point& centre, int dims, int each_way, double step) {
  std::vector<Point> places = {centre};
  for (int axis = 0; axis < dims; ++axis) {
    for (Point place : std::vector(places)) {
      for (int i = -each_way; i <= each_way; ++i) {
        place[axis] = centre[axis] + i * step;
        if (i != 0) places.push_back(place);
      }
    }
  }
  return places;
}

void record(const Tensor& scores, std::span<Pose> poses) {
  const std::vector<double> values = scores.to_vector<double>();
  for (std::size_t i = 0; i < poses.size(); ++i) poses[i].score = std::isfinite(values[i]) ? values[i] : 0;
}

std::vector<Pose> best_of(const Probes& probes, const std::vector<Matrix>& turns, const Point& from,
                          const std::vector<Point>& places, std::size_t count) {
  const int dims = probes.from().grid.dims();
  std::vector<Pose> poses;
  for (const Matrix& turn : turns) {
    for (const Point& place : places)
      poses.push_back({translation(place) * turn * translation({-from[0], -from[1], -from[2]})});
  }
  for (std::size_t first = 0; first < poses.size(); first += poses_per_batch) {
    const std::span part = std::span(poses).subspan(first, std::min(poses_per_batch, poses.size() - first));
    record(probes.rough_score(to_tensor(between_pixels(part, probes.from().grid, probes.to().grid), dims)), part);
  }
  // The best place for each turn: neighbouring places would only meet again.
  std::vector<Pose> best;
  for (auto row = poses.begin(); row != poses.end(); row += std::ssize(places))
    best.push_back(*std::ranges::max_element(row, row + std::ssize(places), {}, &Pose::score));
  keep_best(best, count);
  return best;
}

void refine(const Probes& probes, std::vector<Pose>& poses, Model model, const Pace& pace) {
  const Grid &from = probes.from().grid, &to = probes.to().grid;
  const LearnedMatrices learned(between_pixels(poses, from, to), probes.from().valid, from, model);
  descend(learned.correction, [&] { return -sum(probes.information(learned.theta())); }, pace);
  const std::vector<Matrix> refined = learned.matrices();
  for (std::size_t i = 0; i < poses.size(); ++i) poses[i].matrix = in_world(refined[i], from, to);
  record(probes.score(detach(learned.theta())), poses);
}

Matrix place_by_information(const std::vector<Matrix>& turns, const Effort& effort, const Pyramid& small,
                            const Pyramid& large, const Options& options) {
  const auto [coarse_pixels, each_way, most_probes, omits_background] = effort;
  const int dims = small.grid().dims();
  const Model model = options.model == Model::translation ? Model::translation : Model::rigid;
  const double spacing = std::min(large.grid().width(), 2 * small.grid().width()) / coarse_pixels;
  example::Progress progress("searching", 3);
  const auto level_of = [&](const Pyramid& pyramid, double pixel) {
    Level level = pyramid.at(pixel);
    if (effort.omits_background) level.valid = level.valid * (level.image > darkest_content);
    return level;
  };
  const Level coarse_small = level_of(small, spacing), coarse_large = level_of(large, spacing);

  std::vector<Pose> poses;
  if (!options.initial) {
    const Probes few(coarse_small, coarse_large, most_probes / 8, 8, options.impl);
    const Point centre = centre_of_content(coarse_small);
    poses = best_of(few, turns, centre,
                    places_around(centre_of_content(coarse_large), dims, each_way, shift_step * spacing),
                    semifinalists / 2);
    // And near to where the headers put it, since a part of a head is not at the head's centre.
    std::ranges::copy(best_of(few, turns, centre, {centre}, semifinalists / 4), std::back_inserter(poses));
    std::ranges::copy(best_of(few, {Matrix()}, centre, places_around(centre, dims, each_way, shift_step * spacing), 1),
                      std::back_inserter(poses));
  } else {
    poses.push_back({*options.initial});
  }
  poses.emplace_back();
  progress.advance();

  refine(Probes(coarse_small, coarse_large, most_probes / 4, 12, options.impl), poses, model, {30, 0.4, 0.05});
  const Pose refined_header = poses.back();
  poses.pop_back();
  keep_best(poses, finalist_poses);
  // The header twice: a thin slab can slide away on the coarse level.
  poses.push_back(refined_header);
  poses.emplace_back();
  progress.advance();

  refine(Probes(level_of(small, spacing / 2), level_of(large, spacing / 2), most_probes, 24, options.impl), poses,
         model, {25, 0.3, 0.03});
  (options.initial ? poses.front() : poses.back()).score *= head_start_by_information;
  keep_best(poses, 1);
  return poses.front().matrix;
}

}  // namespace

Matrix search_by_information(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  const int dims = fixed.grid().dims();
  return smaller_in_larger(fixed, moving, options,
                           std::bind_front(place_by_information, likely_turns(dims, options.model),
                                           Effort{.steps_each_way = dims == 2 ? 5 : 2}));
}

Matrix search_closely(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  return smaller_in_larger(
      fixed, moving, options,
      std::bind_front(place_by_information, likely_turns(3, options.model), Effort{48, 2, 24576, true}));
}

Matrix search_every_way_up(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  const std::vector<Matrix> turns = options.model == Model::translation ? std::vector{Matrix()} : every_turn();
  return smaller_in_larger(fixed, moving, options,
                           std::bind_front(place_by_information, turns, Effort{.steps_each_way = 1}));
}

}  // namespace align

#include <algorithm>
#include <cmath>
#include <vector>

#include "align/descent.hpp"
#include "align/search.hpp"
#include "align/transform.hpp"

namespace align {

using namespace weft;

namespace {

constexpr double scale_step = 1.25, pixels_step = 2.5;
constexpr std::size_t kept_per_scale = 8, finalists = 6;
/// The scans as they lie are always in the final, and win a near tie: a symmetric scan is not turned over.
constexpr double head_start = 1.1;
constexpr double samples_per_batch = 1 << 18;

// Evens out brightness and contrast from place to place, so that neither lighting nor one strong edge decides.
Level detail_of(Level level) {
  const auto around = [&](const Tensor& image) {
    return gaussian_blur(image * level.valid, 3, Padding::zeros) /
           (gaussian_blur(level.valid, 3, Padding::zeros) + 1e-6);
  };
  const Tensor detail = (level.image - around(level.image)) * level.valid;
  level.image = detail / sqrt(around(square(detail)) + 0.3 * mean(square(detail)) + 1e-12);
  eval({level.image});
  return level;
}

// Thumbnails of both scans, on which poses of about one scale are compared.
class Thumbnails {
 public:
  Thumbnails(const Level& small, const Level& large, const Options& options)
      : small_(small), large_(detail_of(large)), options_(options) {}

  // Scores the turns of the small scan about its centre, at places all over the large one.
  std::vector<Pose> scan(const std::vector<Matrix>& turns, int max_places) const {
    const Point centre = small_.grid.to_world()(small_.grid.centre());
    const Matrix centred = translation({-centre[0], -centre[1], -centre[2]});
    std::vector<Pose> poses;
    for (const Point& place : places(max_places)) {
      const Matrix placed = translation(large_.grid.to_world()(place));
      for (const Matrix& turn : turns) poses.push_back({placed * turn * centred});
    }
    const auto batch = static_cast<std::size_t>(samples_per_batch / small_.grid.pixel_count()) + 1;
    for (std::size_t first = 0; first < poses.size(); first += batch) {
      judge({&poses[first], std::min(batch, poses.size() - first)});
    }
    return poses;
  }

  void refine(std::span<Pose> poses) const {
    const LearnedMatrices learned(between_pixels(poses, small_.grid, large_.grid), small_.valid, small_.grid,
                                  keeps_angles(options_.model) ? options_.model : Model::affine);
    descend(learned.correction, [&] { return -sum(match(learned.theta()).correlation); }, {25, 0.3, 0.03});
    const std::vector<Matrix> refined = learned.matrices();
    for (std::size_t i = 0; i < poses.size(); ++i) poses[i].matrix = in_world(refined[i], small_.grid, large_.grid);
    record(detach(learned.theta()), poses);
  }

  void judge(std::span<Pose> poses) const {
    record(to_tensor(between_pixels(poses, small_.grid, large_.grid), small_.grid.dims()), poses);
  }

 private:
  struct Match {
    Tensor correlation, overlap;  // One number a pose.
  };

  Match match(const Tensor& theta) const {
    const Shape& size = small_.grid.size;
    const auto seen = [&](const Tensor& image, const Tensor& at) {
      return flatten(sample(image, at, true, size, {.impl = options_.impl}), 1);
    };
    const Tensor weights = seen(large_.valid, detach(theta)) * flatten(small_.valid, 1);
    const Tensor a = flatten(small_.image, 1), b = seen(large_.image, theta);
    const Tensor correlation = sum(weights * a * b, 1) / sqrt(sum(weights * a * a, 1) * sum(weights * b * b, 1) + 1e-3);
    return {options_.metric == Metric::mse ? correlation : abs(correlation), mean(weights, 1)};
  }

  // Fisher's z: how unlikely so high a correlation over so many pixels is by chance.
  void record(const Tensor& theta, std::span<Pose> poses) const {
    const auto [correlation, overlap] = match(theta);
    const Tensor bounded = clamp(correlation, 0, 0.99);
    const std::vector<double> scores = (log((1 + bounded) / (1 - bounded)) * sqrt(overlap)).to_vector<double>();
    for (std::size_t i = 0; i < poses.size(); ++i) poses[i].score = std::isfinite(scores[i]) ? scores[i] : 0;
  }

  std::vector<Point> places(int max_per_axis) const {
    std::vector<Point> points{large_.grid.centre()};
    for (int axis = 0; axis < large_.grid.dims(); ++axis) {
      const double reach = 0.4 * large_.grid.along(axis);
      const int each_way = std::min(static_cast<int>(std::ceil(reach / pixels_step)), max_per_axis / 2);
      for (Point point : std::vector(points)) {
        const double middle = point[axis];
        for (int step = -each_way; step <= each_way; ++step) {
          point[axis] = middle + reach * step / each_way;
          if (step != 0) points.push_back(point);
        }
      }
    }
    return points;
  }

  Level small_, large_;
  Options options_;
};

std::vector<Matrix> turns(int dims, double scale, Model model) {
  std::vector<Matrix> result = likely_turns(dims, model);
  for (Matrix& turn : result) turn = turn * scaling(scale, dims);
  return result;
}

// The smaller of two pictures may be a crop of the other, a reduced copy, or anything between.
std::vector<double> scales(const Grid& small, const Grid& large) {
  const double ratio = large.width() / small.width();
  if (small.dims() == 3) return ratio < scale_step ? std::vector{1.0} : std::vector{1.0, ratio};
  std::vector<double> result{1 / (scale_step * scale_step)};
  while (result.back() < 1.01 * scale_step * ratio) result.push_back(result.back() * scale_step);
  return result;
}

Matrix place_in(const Pyramid& small, const Pyramid& large, const Options& options) {
  const int dims = small.grid().dims();
  const double spacing = std::max(small.grid().width() / (dims == 2 ? 26 : 18), small.grid().finest());
  std::vector<double> tried = keeps_lengths(options.model) ? std::vector{1.0} : scales(small.grid(), large.grid());
  if (options.initial) tried.clear();
  example::Progress progress("searching", std::ssize(tried) + finalists + 1);

  std::vector<Pose> poses;
  const Level coarse = detail_of(small.at(spacing));
  for (const double scale : tried) {
    const Thumbnails thumbnails(coarse, large.at(spacing * scale), options);
    std::vector<Pose> best = thumbnails.scan(turns(dims, scale, options.model), dims == 2 ? 25 : 7);
    keep_best(best, kept_per_scale);
    thumbnails.refine(best);
    poses.insert(poses.end(), best.begin(), best.end());
    progress.advance();
  }
  // Squashing a scan until little of it overlaps can score well.
  std::erase_if(
      poses, [&](const Pose& pose) { return !pose.matrix.is_invertible() || is_distorted(pose.matrix, small.grid()); });
  keep_best(poses, finalists);

  if (options.initial) poses.push_back({*options.initial});
  const std::optional<Matrix> by_corners =
      dims == 2 && !options.initial ? match_corners(small, large, options.model) : std::nullopt;
  poses.emplace_back();
  const Level finer = detail_of(small.at(spacing / 2));
  for (Pose& pose : poses) {
    Thumbnails(finer, large.at(spacing / 2 * pose.matrix.scale(dims)), options).refine({&pose, 1});
    progress.advance();
  }
  (options.initial ? poses.front() : poses.back()).score *= head_start;
  // It is exact already, and a thumbnail has too little of a small overlap to refine it on.
  if (by_corners)
    Thumbnails(finer, large.at(spacing / 2 * by_corners->scale(dims)), options)
        .judge({&poses.emplace_back(Pose{*by_corners}), 1});
  keep_best(poses, 1);
  return poses.front().matrix;
}

}  // namespace

Matrix search_by_correlation(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  return smaller_in_larger(fixed, moving, options, place_in);
}

Matrix search_by_rigid_correlation(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  Options rigid = options;
  if (options.model != Model::translation) rigid.model = Model::rigid;
  return search_by_correlation(fixed, moving, rigid);
}

}  // namespace align

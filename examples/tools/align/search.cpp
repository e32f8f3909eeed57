// Gradient descent only finds what is within a few pixels. So thousands of poses are scored on thumbnails,
// a batch at a time, and the best few are refined side by side.
#include <algorithm>
#include <cmath>
#include <vector>

#include "align/align.hpp"

namespace align {

using namespace weft;

namespace {

constexpr double scale_step = 1.25, degrees_step = 15, pixels_step = 2.5;
constexpr std::size_t kept_per_scale = 8, finalists = 6;
constexpr double samples_per_batch = 1 << 18;

struct Pose {
  Matrix matrix;  // Between worlds.
  double score = 0;
};

void keep_best(std::vector<Pose>& poses, std::size_t count) {
  std::stable_sort(poses.begin(), poses.end(), [](const Pose& a, const Pose& b) { return a.score > b.score; });
  poses.resize(std::min(count, poses.size()));
}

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
      const std::span<Pose> part(&poses[first], std::min(batch, poses.size() - first));
      record(to_tensor(between_pixels(part), small_.grid.dims()), part);
    }
    return poses;
  }

  void refine(std::span<Pose> poses) const {
    const LearnedMatrices learned(between_pixels(poses), small_.valid, true);
    descend(learned.correction, [&] { return -sum(match(learned.theta()).correlation); }, {25, 0.3, 0.03});
    const std::vector<Matrix> refined = to_matrices(learned.theta());
    for (std::size_t i = 0; i < poses.size(); ++i) poses[i].matrix = in_world(refined[i], small_.grid, large_.grid);
    record(detach(learned.theta()), poses);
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
    return {options_.metric == Metric::ncc ? abs(correlation) : correlation, mean(weights, 1)};
  }

  // Fisher's z: how unlikely so high a correlation over so many pixels is by chance.
  void record(const Tensor& theta, std::span<Pose> poses) const {
    const auto [correlation, overlap] = match(theta);
    const Tensor bounded = clamp(correlation, 0, 0.99);
    const std::vector<double> scores = (log((1 + bounded) / (1 - bounded)) * sqrt(overlap)).to_vector<double>();
    for (std::size_t i = 0; i < poses.size(); ++i) poses[i].score = std::isfinite(scores[i]) ? scores[i] : 0;
  }

  std::vector<Matrix> between_pixels(std::span<const Pose> poses) const {
    const Matrix from = small_.grid.to_world(), to = inverse(large_.grid.to_world());
    std::vector<Matrix> matrices;
    for (const Pose& pose : poses) matrices.push_back(to * pose.matrix * from);
    return matrices;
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

// A picture may lie any way up. The header of a volume is trusted to within a tilt.
std::vector<Matrix> turns(int dims, double scale) {
  std::vector<Matrix> result{scaling(scale, dims)};
  if (dims == 2) {
    for (int i = 1; i * degrees_step < 360; ++i) result.push_back(rotation(i * degrees_step) * result.front());
  } else {
    for (int i = 0; i < 6; ++i) result.push_back(rotation(i % 2 == 0 ? 25 : -25, i / 2) * result.front());
  }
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
  const std::vector<double> tried = scales(small.grid(), large.grid());
  example::Progress progress("searching", std::ssize(tried) + finalists + 1);

  std::vector<Pose> poses;
  const Level coarse = detail_of(small.at(spacing));
  for (const double scale : tried) {
    const Thumbnails thumbnails(coarse, large.at(spacing * scale), options);
    std::vector<Pose> best = thumbnails.scan(turns(dims, scale), dims == 2 ? 25 : 7);
    keep_best(best, kept_per_scale);
    thumbnails.refine(best);
    poses.insert(poses.end(), best.begin(), best.end());
    progress.advance();
  }
  std::erase_if(poses, [](const Pose& pose) { return !pose.matrix.is_invertible(); });
  keep_best(poses, finalists);

  // The scans as they lie are always in the final, and win a near tie: a symmetric scan is not turned over.
  poses.emplace_back();
  const Level finer = detail_of(small.at(spacing / 2));
  for (Pose& pose : poses) {
    Thumbnails(finer, large.at(spacing / 2 * pose.matrix.scale(dims)), options).refine({&pose, 1});
    progress.advance();
  }
  poses.back().score *= 1.1;
  keep_best(poses, 1);
  return poses.front().matrix;
}

}  // namespace

Matrix search_pose(const Pyramid& fixed, const Pyramid& moving, const Options& options) {
  if (fixed.grid().width() <= moving.grid().width()) return place_in(fixed, moving, options);
  return inverse(place_in(moving, fixed, options));
}

}  // namespace align

// Corners are found at several scales, and each is described by the patch around it, turned upright by its slope.
// Points are complex numbers here, so that a similarity is z -> factor z + shift.
#include <cmath>
#include <complex>

#include <weft/weft.hpp>

#include "align/search.hpp"

namespace align {

using namespace weft;
using Complex = std::complex<double>;

namespace {

constexpr double widest_level = 640, narrowest_level = 40;  // In pixels.
constexpr std::size_t most_corners_per_level = 600, most_matches = 400, matches_that_propose = 100, fewest_agreeing = 7;
constexpr int patch_side = 8, margin = 7;
constexpr double patch_step = 2.5, least_correlation = 0.6, most_turn_error = 0.5;

struct Corner {
  Complex place;  ///< In the world.
  Complex arm;    ///< Along its slope, and as long as its level's pixel.
};
struct Corners {
  std::vector<Corner> list;
  Tensors patches;  ///< For each level [corners, 64], with mean 0 and length 1.
};

Tensor slope_along(const Tensor& image, int axis) { return roll(image, -1, axis) - roll(image, 1, axis); }

/// The pixels at which Harris's measure peaks, strongest first.
std::vector<std::int64_t> peaks_of(const Level& level) {
  const Tensor image = gaussian_blur(level.image, 0.7), x = slope_along(image, 3), y = slope_along(image, 2);
  const Tensor xx = gaussian_blur(x * x, 1.5), yy = gaussian_blur(y * y, 1.5), xy = gaussian_blur(x * y, 1.5);
  const Tensor measure = (xx * yy - xy * xy) / (xx + yy + 1e-9);
  const Tensor is_peak = (measure >= max_pool(measure, 5, {.stride = 1, .padding = 2})) &
                         (box_filter(level.valid, 2 * margin + 1) > 0.999);
  const std::vector<float> strength = where(is_peak, measure, 0).to_vector<float>();
  std::vector<std::int64_t> peaks;
  for (std::int64_t pixel = 0; pixel < std::ssize(strength); ++pixel) {
    if (strength[pixel] > 1e-6) peaks.push_back(pixel);
  }
  std::ranges::stable_sort(peaks, std::greater(), [&](std::int64_t pixel) { return strength[pixel]; });
  peaks.resize(std::min(peaks.size(), most_corners_per_level));
  return peaks;
}

void add_corners(const Level& level, Corners& corners) {
  const std::vector<std::int64_t> peaks = peaks_of(level);
  if (peaks.empty()) return;
  const Tensor smooth = gaussian_blur(level.image, 4);
  const std::vector<float> x = slope_along(smooth, 3).to_vector<float>(), y = slope_along(smooth, 2).to_vector<float>();
  const Matrix to_world = level.grid.to_world();
  const auto in_world = [&](Complex pixel) {
    const Point point = to_world({pixel.real(), pixel.imag(), 0});
    return Complex(point[0], point[1]);
  };
  std::vector<float> points;
  for (const std::int64_t peak : peaks) {
    const auto [row, column] = std::div(peak, level.grid.along(0));
    const Complex pixel(static_cast<double>(column), static_cast<double>(row)),
        arm = std::polar(1.0, std::atan2<double>(y[peak], x[peak]));
    corners.list.push_back({in_world(pixel), in_world(pixel + arm) - in_world(pixel)});
    for (int j = 0; j < patch_side; ++j) {
      for (int i = 0; i < patch_side; ++i) {
        const Complex point = pixel + arm * patch_step * (Complex(i, j) - Complex(1, 1) * ((patch_side - 1) / 2.0));
        points.insert(points.end(), {static_cast<float>(point.real()), static_cast<float>(point.imag())});
      }
    }
  }
  const Tensor patches =
      grid_sample(gaussian_blur(level.image, 1), from_data(points, {1, peaks.size(), patch_side * patch_side, 2}),
                  {.padding = Padding::border, .coords = Coords::pixel});
  corners.patches.push_back(layer_norm(reshape(patches, {peaks.size(), -1}), 1e-9) / patch_side);
}

Corners corners_of(const Pyramid& picture) {
  const double width = picture.grid().width();
  Corners corners;
  for (double spacing = std::max(picture.grid().finest(), width / widest_level); width / spacing >= narrowest_level;
       spacing *= std::sqrt(2.0))
    add_corners(picture.at(spacing), corners);
  return corners;
}

struct Match {
  Corner first, second;
  double correlation;
};

/// The pairs of which each is the other's best, best first.
std::vector<Match> matches_of(const Corners& first, const Corners& second) {
  if (first.list.empty() || second.list.empty()) return {};
  const Tensor table = matmul(concat(first.patches), transpose(concat(second.patches)));
  const Tensors found = {argmax(table, 1), argmax(table, 0), max(table, 1)};
  eval(found);
  std::vector<Match> matches;
  for (std::int64_t i = 0; i < std::ssize(first.list); ++i) {
    const std::int64_t j = found[0].data<std::int64_t>()[i];
    const double correlation = found[2].data<float>()[i];
    if (found[1].data<std::int64_t>()[j] == i && correlation > least_correlation)
      matches.push_back({first.list[i], second.list[j], correlation});
  }
  std::ranges::stable_sort(matches, std::greater(), &Match::correlation);
  matches.resize(std::min(matches.size(), most_matches));
  return matches;
}

struct Similarity {
  Complex factor, shift;

  bool suits(const Match& match, double slack) const {
    const bool is_near = std::norm(factor * match.first.place + shift - match.second.place) <
                         std::pow(slack + 2 * std::abs(match.second.arm), 2);
    return is_near && std::abs(std::log(factor * match.first.arm / match.second.arm)) < most_turn_error;
  }
};

/// By least squares.
Similarity fitted(const std::vector<Match>& matches, Model model) {
  Complex from, to, product;
  double spread = 0;
  for (const Match& match : matches) from += match.first.place, to += match.second.place;
  from /= static_cast<double>(matches.size()), to /= static_cast<double>(matches.size());
  for (const Match& match : matches) {
    product += std::conj(match.first.place - from) * (match.second.place - to);
    spread += std::norm(match.first.place - from);
  }
  const Complex factor =
      model == Model::translation ? 1 : product / (model == Model::rigid ? std::abs(product) : spread);
  return {factor, to - factor * from};
}

}  // namespace

std::optional<Matrix> match_corners(const Pyramid& first, const Pyramid& second, Model model) {
  const std::vector<Match> matches = matches_of(corners_of(first), corners_of(second));
  const double slack = 0.01 * second.grid().width();  // For what is no similarity.
  std::vector<Match> best, agreeing;
  for (std::size_t i = 0; i < std::min(matches.size(), matches_that_propose); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const Similarity proposal = fitted({matches[i], matches[j]}, model);
      if (!proposal.suits(matches[i], slack) || !proposal.suits(matches[j], slack)) continue;
      agreeing.clear();
      std::ranges::copy_if(matches, std::back_inserter(agreeing),
                           [&](const Match& match) { return proposal.suits(match, slack); });
      if (agreeing.size() > best.size()) best = agreeing;
    }
  }
  if (best.size() < fewest_agreeing) return {};
  const auto [factor, shift] = fitted(best, model);
  Matrix matrix;
  matrix.at[0] = {factor.real(), -factor.imag(), 0, shift.real()};
  matrix.at[1] = {factor.imag(), factor.real(), 0, shift.imag()};
  return matrix.is_invertible() ? std::optional(matrix) : std::nullopt;
}

}  // namespace align

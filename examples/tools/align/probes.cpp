#include "align/probes.hpp"

#include <algorithm>
#include <random>

namespace align {

using namespace weft;

namespace {

// Evenly through the valid pixels. Off their centres, or interpolation would favour poses that line the grids up; but
// within thick slices, between which there is little to interpolate.
Tensor spread_points(const Level& level, std::int64_t count) {
  const std::span<const float> valid = level.valid.data<float>();
  const auto area = static_cast<double>(std::ranges::count(valid, 1.0F));
  if (area == 0) throw Error("the scans do not overlap");
  const double rate = std::min(static_cast<double>(count) / area, 4.0);
  const Grid& grid = level.grid;
  const bool is_thick[] = {grid.is_thick(0), grid.is_thick(1), grid.is_thick(2)};
  std::minstd_rand random;
  const auto draw = [&] { return static_cast<double>(random()) / std::minstd_rand::modulus; };
  std::vector<float> points;
  double due = draw(), passed = 0;
  std::int64_t taken = 0;
  for (std::int64_t pixel = 0; pixel < std::ssize(valid); ++pixel) {
    for (passed += valid[pixel] * rate; due < passed; due = static_cast<double>(++taken) + draw()) {
      std::int64_t rest = pixel;
      for (int axis = 0; axis < grid.dims(); rest /= grid.along(axis++))
        points.push_back(
            static_cast<float>(static_cast<double>(rest % grid.along(axis)) + (is_thick[axis] ? 0 : draw() - 0.5)));
    }
  }
  return from_data(points, {1, taken, grid.dims()});
}

Tensor entropy_of(const Tensor& counts, const Tensor& total) {
  const Tensor shares = counts / total;
  return -sum(where(shares > 0, shares * log(shares), 0), 1);
}

}  // namespace

Probes::Probes(Level from, Level to, std::int64_t count, int bins, Impl impl)
    : from_(std::move(from)), to_(std::move(to)), bins_(bins), impl_(impl) {
  const Tensor points = spread_points(from_, count);
  values_ =
      flatten(grid_sample(from_.image, points, {.padding = Padding::border, .coords = Coords::pixel, .impl = impl}), 1);
  points_ = pad(transpose(points), {0, 0, 0}, {0, 1, 0}, Padding::zeros, 1);
  eval({points_, values_});
}

Probes::Seen Probes::seen_under(const Tensor& theta) const {
  const Tensor mapped = matmul(theta, points_), grid = transpose(slice(mapped, 1, 0, -1) / slice(mapped, 1, -1));
  return {
      flatten(grid_sample(to_.image, grid, {.padding = Padding::border, .coords = Coords::pixel, .impl = impl_}), 1),
      flatten(grid_sample(to_.valid, detach(grid), {.coords = Coords::pixel, .impl = impl_}), 1)};
}

Tensor Probes::information_in(const Seen& seen) const {
  constexpr std::pair<double, double> range = {0, 1};
  return mutual_information(values_, seen.values, {bins_, seen.weights, range, range, true});
}

Tensor Probes::information(const Tensor& theta) const { return information_in(seen_under(theta)); }

Tensor Probes::score(const Tensor& theta) const {
  const Seen seen = seen_under(theta);
  return information_in(seen) * mean(seen.weights, 1);
}

Tensor Probes::rough_score(const Tensor& theta) const {
  const auto [values, weights] = seen_under(theta);
  const auto bin_of = [&](const Tensor& x) { return clamp(cast(x * bins_, DType::i32), 0, bins_ - 1); };
  const Tensor counts =
      scatter_add(zeros({theta.size(0), bins_ * bins_}), 1, bin_of(values_) * bins_ + bin_of(values), weights);
  const Tensor table = reshape(counts, {-1, bins_, bins_}), total = sum(counts, 1, true);
  return (entropy_of(sum(table, 1), total) + entropy_of(sum(table, 2), total) - entropy_of(counts, total)) *
         mean(weights, 1);
}

}  // namespace align

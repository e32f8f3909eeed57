#include "backends/cpu/native/sampling/affine_footprint.hpp"

#include <algorithm>
#include <cmath>

namespace weft::cpu::sample {
namespace {

using detail::Antialias;

Dual chained(double value, const Dual& a, double by_a, const Dual& b = {}, double by_b = 0) {
  Dual result = {value};
  for (std::size_t i = 0; i < result.slopes.size(); ++i) result.slopes[i] = a.slopes[i] * by_a + b.slopes[i] * by_b;
  return result;
}
Dual operator+(const Dual& a, const Dual& b) { return chained(a.value + b.value, a, 1, b, 1); }
Dual operator+(const Dual& a, double b) { return chained(a.value + b, a, 1); }
Dual operator*(const Dual& a, const Dual& b) { return chained(a.value * b.value, a, b.value, b, a.value); }
Dual operator*(const Dual& a, double b) { return chained(a.value * b, a, b); }
Dual operator/(const Dual& a, const Dual& b) {
  return chained(a.value / b.value, a, 1 / b.value, b, -a.value / (b.value * b.value));
}
/// A tie shares the derivative, as it does in `maximum`.
Dual larger(const Dual& a, const Dual& b) { return a.value == b.value ? (a + b) * 0.5 : a.value > b.value ? a : b; }
Dual smaller(const Dual& a, const Dual& b) { return a.value == b.value ? (a + b) * 0.5 : a.value < b.value ? a : b; }

/// In the image's pixels, with x first.
using DualVector = std::array<Dual, 3>;

Dual norm_of(const DualVector& vector) {
  const Dual square = vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2];
  const double root = std::sqrt(square.value);
  return root == 0 ? Dual() : chained(root, square, 0.5 / root);
}

/// Steps that are equally long share its derivative.
Dual middle_norm(const std::array<DualVector, 3>& sorted) {
  Dual total;
  int ties = 0;
  for (const DualVector& step : sorted) {
    if (norm_of(step).value == norm_of(sorted[1]).value) total = total + norm_of(step), ++ties;
  }
  return chained(norm_of(sorted[1]).value, total, 1.0 / ties);
}

struct PixelWarp {
  std::array<DualVector, 3> steps = {};  ///< Along each axis of the result.
  DualVector origin = {};
};

PixelWarp in_pixels(const detail::SampleDefinition& sampler, const Shape& size, std::span<const Dual> theta) {
  const int rank = detail::rank_of(size);
  const bool align_corners = sampler.options.align_corners,
             is_normalized = sampler.options.coords == Coords::normalized;
  PixelWarp warp;
  for (int a = 0; a < rank; ++a) {
    const std::span row = theta.subspan(static_cast<std::size_t>(a) * (rank + 1));
    const auto [scale, offset] =
        is_normalized ? detail::pixel_mapping(size[-1 - a], align_corners) : detail::PixelMapping{1, 0};
    Dual start = row[rank];
    for (int b = 0; b < rank; ++b) {
      const auto n = static_cast<double>(sampler.size[-1 - b]);
      const double step = n == 1 ? 0 : !is_normalized ? 1 : 2 / (align_corners ? n - 1 : n);
      warp.steps[b][a] = row[b] * (step * scale);
      if (is_normalized) start = start + row[b] * (-step * (n - 1) / 2);
    }
    warp.origin[a] = is_normalized ? (start + 1) * scale + offset : start;
  }
  return warp;
}

std::vector<Dual> theta_at(const PixelWarp& warp, const DualVector& shift, const Shape& size, const Shape& level) {
  std::vector<Dual> theta;
  for (int a = 0; a < detail::rank_of(size); ++a) {
    const double ratio = static_cast<double>(level[-1 - a]) / static_cast<double>(size[-1 - a]);
    for (int b = 0; b < detail::rank_of(size); ++b) theta.push_back(warp.steps[b][a] * ratio);
    theta.push_back((warp.origin[a] + shift[a] + 0.5) * ratio + -0.5);
  }
  return theta;
}

}  // namespace

std::vector<LevelWarp> level_warps(const Antialias& filter, std::span<const Shape> sizes,
                                   std::span<const double> theta) {
  std::vector<Dual> entries(theta.size());
  for (std::size_t i = 0; i < theta.size(); ++i) entries[i].value = theta[i], entries[i].slopes[i] = 1;
  const PixelWarp warp = in_pixels(*filter.sampler, sizes[0], entries);
  auto steps = warp.steps;
  for (DualVector& step : steps) {
    if (!(norm_of(step).value < std::sqrt(Antialias::no_step)) || !std::isfinite(norm_of(warp.origin).value)) step = {};
  }
  std::ranges::stable_sort(steps, std::greater(), [](const DualVector& step) { return norm_of(step).value; });
  const Dual one = {1}, length = norm_of(steps[0]),
             mix = smaller(one, (length + -Antialias::least_length) * (1 / Antialias::fading_length));
  if (mix.value <= 0) return {{LevelWarp::plain, one, entries}};

  const int rank = detail::rank_of(sizes[0]), top = static_cast<int>(sizes.size()) - 1;
  Dual width = rank == 1 ? length : larger(middle_norm(steps), length * (1.0 / Antialias::taps_along_length));
  width = smaller(larger(width, one), {std::ldexp(1.0, top)});
  const Dual spread = rank == 1 ? Dual() : larger({}, width / length * -Antialias::least_length + 1);
  for (int a = 0; filter.is_preblurred && a < rank; ++a)
    width = smaller(width, larger(norm_of({steps[0][a], steps[1][a], steps[2][a]}), one));
  const int level = std::min(std::ilogb(width.value), top - 1),
            reach = spread.value > 0 ? Antialias::taps_along_length / 2 : 0;
  const Dual coarser_share = width * std::ldexp(1.0, -level) + -1, weight = mix * (1.0 / (2 * reach + 1));

  std::vector<LevelWarp> warps;
  if (mix.value < 1) warps.push_back({LevelWarp::plain, mix * -1 + 1, entries});
  for (const int k : {level, level + 1}) {
    for (int tap = -reach; tap <= reach; ++tap) {
      DualVector shift = steps[0];
      for (Dual& part : shift) part = part * spread * (tap / (Antialias::taps_along_length - 1.0));
      warps.push_back({k, weight * (k > level ? coarser_share : coarser_share * -1 + 1),
                       theta_at(warp, shift, sizes[0], sizes[k])});
    }
  }
  return warps;
}

}  // namespace weft::cpu::sample

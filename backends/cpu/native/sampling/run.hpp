// The general loops' view of taps: every tap of a short run of samples, with its own 64-bit offset and weight.
#pragma once

#include "backends/cpu/native/sampling/axis.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

inline constexpr int run_length = 32;
/// Any sum of four offsets that holds one of these is negative.
inline constexpr std::int64_t outside_offset = -(std::int64_t{1} << 60);

/// The taps of a run of samples, multiplied out with x fastest. Those outside the image, and all those of a sample
/// with a NaN coordinate, have negative offsets.
template <class Real>
struct Run {
  int first, count;
  int axis_taps, taps;
  alignas(64) std::int64_t offset[max_taps][run_length];
  alignas(64) Real weight[max_taps][run_length];
  alignas(64) Real axis_weight[3][4][run_length], axis_slope[3][4][run_length];
  alignas(64) Real position_slope[3][run_length];
  alignas(64) Real zero_or_nan[run_length];
};

/// Where a vector of samples lies along one axis.
template <class Real>
struct Location {
  xsimd::batch<Real> cell, fraction, slope;
};

/// For the tile's samples from `first` on. Lanes that are no number are put somewhere harmless.
template <class Real>
[[gnu::always_inline]] inline Location<Real> locate(const Sampler& sampler, const AxisRules<Real>& axis,
                                                    const Tile& tile, int a, int first,
                                                    typename AxisRules<Real>::Mask is_number) {
  using Vector = xsimd::batch<Real>;
  const bool is_nearest = sampler.mode == Mode::nearest;
  Vector coordinate = Vector::load_aligned(columns_of<Real>(tile.coordinates)[a] + first), origin = axis.zero();
  if (sampler.is_flow) origin = Vector::load_aligned(columns_of<Real>(tile.base)[a] + first);
  // Ties go to the even pixel, so they count from one.
  if (sampler.is_flow && is_nearest) {
    const Vector even = Vector(Real{2}) * round_down(origin * Vector(Real{0.5}));
    coordinate += origin - even;
    origin = even;
  }
  const auto [p, slope] = sampler.is_flow
                              ? axis.position_from(origin, coordinate, is_number)
                              : axis.position(axis.scale == 0 ? axis.zero() : axis.to_pixels(coordinate), is_number);
  const Vector whole = is_nearest ? xsimd::nearbyint(p) : round_down(p);
  return {whole + origin, p - whole, slope};
}

/// Multiplies the run's taps so far by those along axis `a`, whose pixels are `centres`.
template <class Real>
void multiply_out(const Sampler& sampler, int a, const Real (*centres)[run_length], Run<Real>& run) {
  // Past 2^24 pixels the last index may round up in f32, and a position padded to that still means the last pixel.
  const std::int64_t last = sampler.axes[a].size - 1, stride = sampler.axes[a].stride;
  const auto limit = sampler.padding == Padding::zeros ? last : static_cast<std::int64_t>(static_cast<Real>(last));
  for (int k = run.axis_taps - 1; k >= 0; --k) {
    alignas(64) std::int64_t offsets[run_length];
    for (int i = 0; i < run_length; ++i) {
      const auto index = static_cast<std::int64_t>(centres[k][i]);
      offsets[i] = index >= 0 && index <= limit ? smaller(index, last) * stride : outside_offset;
    }
    for (int from = 0; from < run.taps; ++from) {
      const int to = k * run.taps + from;
      for (int i = 0; i < run_length; ++i) run.offset[to][i] = run.offset[from][i] + offsets[i];
      for (int i = 0; i < run_length; ++i) run.weight[to][i] = run.weight[from][i] * run.axis_weight[a][k][i];
    }
  }
  run.taps *= run.axis_taps;
}

/// Moves on to the tile's next run, if there is one.
template <class Real>
[[gnu::noinline]] bool advance(const Sampler& sampler, const Tile& tile, Run<Real>& run) {
  using Vector = xsimd::batch<Real>;
  constexpr int width = Vector::size;
  run.first += run_length;
  run.count = smaller(run_length, tile.count - run.first);
  if (run.count <= 0) return false;
  const Vector zero(Real{0}), one(Real{1});
  const auto coordinates = [&](int a, int i) {
    return i < run.count ? Vector::load_aligned(columns_of<Real>(tile.coordinates)[a] + run.first + i) : zero;
  };
  for (int i = 0; i < run_length; i += width) {
    Vector zero_or_nan = zero;
    for (int a = 0; a < sampler.rank; ++a) {
      zero_or_nan = xsimd::select(xsimd::isnan(coordinates(a, i)), coordinates(a, i), zero_or_nan);
    }
    zero_or_nan.store_aligned(run.zero_or_nan + i);
    one.store_aligned(run.weight[0] + i);
  }
  for (int i = 0; i < run_length; ++i) run.offset[0][i] = run.zero_or_nan[i] == 0 ? 0 : outside_offset;
  run.taps = 1;

  const int taps = run.axis_taps = detail::taps_along_an_axis(sampler.mode);
  for (int a = 0; a < sampler.rank; ++a) {
    const AxisRules<Real> axis(sampler, a);
    alignas(64) Real centres[4][run_length];
    for (int i = 0; i < run_length; i += width) {
      // Past the run's end, the columns may hold anything.
      const auto [cell, t, slope] = i < run.count ? locate(sampler, axis, tile, a, run.first + i,
                                                           Vector::load_aligned(run.zero_or_nan + i) == zero)
                                                  : Location<Real>{zero, zero, zero};
      slope.store_aligned(run.position_slope[a] + i);
      Vector weights[4] = {taps == 1 ? one : one - t, t, zero, zero}, slopes[4] = {-one, one, zero, zero};
      if (taps == 4) cubic_weights(axis.is_bspline, t, weights), cubic_slopes(axis.is_bspline, t, slopes);
      for (int k = 0; k < taps; ++k) {
        axis.padded_tap(cell + Vector(static_cast<Real>(taps == 4 ? k - 1 : k))).store_aligned(centres[k] + i);
        weights[k].store_aligned(run.axis_weight[a][k] + i);
        slopes[k].store_aligned(run.axis_slope[a][k] + i);
      }
    }
    multiply_out(sampler, a, centres, run);
  }
  return true;
}

/// Calls visit(run, the run's first value) for each run of the tile.
template <class Real, class Value, class Visit>
void for_each_run(const Sampler& sampler, const Tile& tile, const Channels& channels, const Visit& visit) {
  Run<Real> run;
  run.first = tile.skipped - run_length;
  while (advance(sampler, tile, run)) {
    visit(run, static_cast<Value*>(channels.values) + run.first * sampler.sample_stride);
  }
}

}  // namespace weft::cpu::WEFT_ISA::sampling

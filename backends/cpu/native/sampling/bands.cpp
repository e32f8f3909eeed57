#include "backends/cpu/native/sampling/bands.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

namespace weft::cpu::sample {
namespace {

using detail::divide_up;

/// Finding a sample's taps, and adding one channel to one of them.
constexpr Cycles sample_cycles = 8, tap_cycles = 1.5;

constexpr Range no_range = {std::numeric_limits<double>::infinity(), -std::numeric_limits<double>::infinity()};

Range joined(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

/// Holds every block and tap of the samples whose outermost coordinates lie in `range`.
Interval rows_reached(const Sampler& sampler, Range range) {
  auto [low, high] = range;
  const Axis& axis = sampler.axes[sampler.rank - 1];
  const auto size = static_cast<double>(axis.size);
  if (axis.scale == 0) return {0, 1};
  if (low > high) low = high = 0;
  const auto to_pixels = [&](double coordinate) {
    return std::clamp((coordinate + axis.shift) * axis.scale + axis.offset, -2 * size, 2 * size);
  };
  // The taps' reach, and what rounding in f32 can add to it.
  const double margin = (detail::taps_along_an_axis(sampler.mode) == 4 ? 2 : 1) + (size + 1) * 0x1p-20;
  double first = to_pixels(low) - margin, last = to_pixels(high) + margin;
  if (sampler.padding == Padding::circular && (first < 0 || last > size - 1)) return {0, axis.size};
  if (sampler.padding == Padding::reflection) {
    const double mirrored_first = -first, mirrored_last = 2 * (size - 1) - last;
    first = std::min(first, mirrored_last), last = std::max(last, mirrored_first);
  }
  const double block = std::min(size, detail::taps_along_an_axis(sampler.mode) == 4 ? 4.0 : 2.0);
  return {static_cast<std::int64_t>(std::clamp(std::ceil(first), 0.0, size - block)),
          static_cast<std::int64_t>(std::clamp(std::floor(last) + 1, block, size))};
}

/// For each strip of each image.
std::vector<Range> strip_ranges(const Sampling& s, void* positions) {
  const std::int64_t strips = strips_per_image(s);
  std::vector<Range> ranges(s.images * strips);
  parallel_for(std::ssize(ranges), cycles_of(strip_samples, sample_cycles / 2), [&](Interval own) {
    Tile tile;
    Range* next = ranges.data() + own.first;
    for (std::int64_t image = own.first / strips; image * strips < own.last; ++image) {
      const Interval in_image = {std::max<std::int64_t>(own.first - image * strips, 0),
                                 std::min(own.last - image * strips, strips)};
      for_each_tile(s, positions, image, in_image, tile, [&](std::int64_t) {
        s.positions.loops.find_ranges(s.positions.source, tile, s.sampler.rank - 1, next);
        next += divide_up(tile.count, strip_samples);
      });
    }
  });
  return ranges;
}

/// A way to deal each image's strips to `per_image` bands, of which `joins` neighbours then become one.
struct Dealing {
  std::int64_t per_image;
  std::vector<std::uint8_t> band_of;  ///< For each strip of each image.
  std::int64_t joins = 1;
  std::vector<Interval> rows = {};  ///< Of each joined band of each image.

  std::int64_t count() const { return divide_up(per_image, joins); }
};
static_assert(most_cores <= 256);

/// Keeps strips together, which suits a warp that keeps rows horizontal.
Dealing deal_in_order(const Sampling& s, std::int64_t per_image) {
  Dealing dealing = {per_image, {}};
  for (std::int64_t i = 0; i < s.images * per_image; ++i) {
    dealing.band_of.insert(dealing.band_of.end(), length(piece_of(strips_per_image(s), per_image, i % per_image)),
                           i % per_image);
  }
  return dealing;
}

/// By the rows in which their middles fall, which suits any smooth warp. Bands get about equally many.
Dealing deal_by_row(const Sampling& s, std::int64_t per_image, std::span<const Range> ranges) {
  const RowBuckets buckets(s.sampler);
  const std::int64_t strips = strips_per_image(s);
  Dealing dealing = {per_image, std::vector<std::uint8_t>(ranges.size())};
  static_assert(RowBuckets::count <= 256);
  for (std::int64_t first = 0; first < std::ssize(ranges); first += strips) {
    std::array<std::int64_t, RowBuckets::count> next = {};
    for (std::int64_t i = first; i < first + strips; ++i)
      ++next[dealing.band_of[i] = buckets.of((ranges[i].low + ranges[i].high) / 2)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::int64_t{0});
    const double bands_per_strip = static_cast<double>(per_image) / static_cast<double>(strips);
    for (std::int64_t i = first; i < first + strips; ++i) {
      dealing.band_of[i] = static_cast<std::uint8_t>(static_cast<double>(next[dealing.band_of[i]]++) * bands_per_strip);
    }
  }
  return dealing;
}

/// Joins bands in pairs until the rest are worth the rows that they share.
Dealing affordable(const Sampling& s, Dealing dealing, std::span<const Range> ranges, bool are_sorted) {
  const std::int64_t strips = strips_per_image(s), size = s.sampler.axes[s.sampler.rank - 1].size;
  std::vector<Range> finest(s.images * dealing.per_image, no_range);
  for (std::int64_t image = 0, i = 0; image < s.images; ++image) {
    Range* const bands = finest.data() + image * dealing.per_image;
    while (i < (image + 1) * strips) {
      const std::uint8_t band = dealing.band_of[i];
      Range range = bands[band];
      for (; i < (image + 1) * strips && dealing.band_of[i] == band; ++i) range = joined(range, ranges[i]);
      bands[band] = range;
    }
  }
  for (;; dealing.joins *= 2) {
    std::vector<Range> bands(s.images * dealing.count(), no_range);
    for (std::int64_t i = 0; i < std::ssize(finest); ++i) {
      Range& band = bands[i / dealing.per_image * dealing.count() + i % dealing.per_image / dealing.joins];
      band = joined(band, finest[i]);
    }
    dealing.rows.clear();
    std::int64_t shared_rows = -s.images * size;
    for (const Range& band : bands) shared_rows += length(dealing.rows.emplace_back(rows_reached(s.sampler, band)));
    const Cycles overhead = cycles_of(shared_rows * (s.pixels / size) * s.channels, private_element_cycles);
    const Cycles work = scatter_cycles(s);
    if (dealing.count() == 1 ||
        (are_sorted ? overhead <= work : is_worth_cutting(work, std::ssize(bands) * s.groups, overhead))) {
      return dealing;
    }
  }
}

}  // namespace

Cycles scatter_cycles(const Sampling& s) {
  return cycles_of(s.images * s.samples_per_image(),
                   cycles_of(s.groups, sample_cycles) + cycles_of(s.channels * s.taps, tap_cycles));
}

RowBuckets::RowBuckets(const Sampler& sampler) {
  const Axis& axis = sampler.axes[sampler.rank - 1];
  const double per_row = count / static_cast<double>(axis.size);
  scale_ = axis.scale * per_row;
  offset_ = (axis.shift * axis.scale + axis.offset) * per_row;
}

std::vector<Band> find_bands(const Sampling& s, void* positions, std::int64_t per_image, bool are_sorted) {
  const std::vector<Range> ranges = strip_ranges(s, positions);
  Dealing dealing = affordable(s, deal_in_order(s, per_image), ranges, are_sorted);
  if (dealing.joins > 1 && !are_sorted && wants_more_tasks(scatter_cycles(s), std::ssize(dealing.rows) * s.groups)) {
    Dealing by_row = affordable(s, deal_by_row(s, per_image, ranges), ranges, false);
    if (by_row.joins < dealing.joins) dealing = std::move(by_row);
  }

  std::vector<Band> bands;
  bands.reserve(dealing.rows.size());
  for (const Interval& rows : dealing.rows) bands.push_back({std::ssize(bands) / dealing.count(), rows, {}});
  const std::int64_t strips = strips_per_image(s);
  const int join_bits = std::countr_zero(static_cast<std::uint64_t>(dealing.joins));
  for (std::int64_t image = 0; image < s.images; ++image) {
    const auto band_of = [&](std::int64_t strip) { return dealing.band_of[image * strips + strip] >> join_bits; };
    for (Interval run = {0, 0}; run.first < strips; run.first = run.last) {
      while (run.last < strips && band_of(run.last) == band_of(run.first)) ++run.last;
      bands[image * dealing.count() + band_of(run.first)].strips.push_back(run);
    }
  }
  return bands;
}

}  // namespace weft::cpu::sample

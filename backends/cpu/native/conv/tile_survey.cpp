#include "backends/cpu/native/conv/tile_survey.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/native/conv/winograd_loops.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

constexpr int patch_side = winograd_side + 2;
/// How many times a window's energy its tile may have. Evenly spread it has 4, so this is a factor of 64 in magnitude.
constexpr double most_tile_energy = 4 * 64 * 64;
/// If fewer pixels make up a weight's gradient, a single channel may well be faint or 0 at all of them.
constexpr double fewest_weight_terms = 4;
constexpr Cycles window_test_cycles = 4;

void measure_energies(const float* images, int64_t batch, int64_t channels, int64_t plane, bool has_channels_last,
                      double* energies) {
  const int64_t runs = divide_up(plane, longest_energy_run);
  parallel_for(batch * runs, cycles_of(channels * plane / runs, element_cycles), [&](Interval own) {
    for (int64_t item = own.first; item < own.last; ++item) {
      const Interval pixels = piece_of(plane, runs, item % runs);
      const float* const image = images + item / runs * channels * plane;
      double* const to = energies + item / runs * plane + pixels.first;
      if (has_channels_last) {
        winograd_loops().pixels_to_energies(image + pixels.first * channels, channels, length(pixels), to);
      } else {
        winograd_loops().to_energies(image + pixels.first, channels, plane, length(pixels), to);
      }
    }
  });
}

int64_t bytes_of_energies(int64_t count) { return count * int64_t{sizeof(double)}; }

}  // namespace

TileSurvey::TileSurvey(const Correlation& work, const float* source)
    : work_(work),
      across_(divide_up(work.target_size[2], winograd_side)),
      down_(divide_up(work.target_size[1], winograd_side)),
      pitch_(across_ * winograd_side + 2),
      energies_(bytes_of_energies(work.batch * work.source_plane())) {
  measure_energies(source, work.batch, work.channels, work.source_plane(), work.has_channels_last,
                   energies_.as<double>());
}

Interval TileSurvey::target_rows(int64_t tile_row) const {
  const int64_t height = work_.target_size[1], above = tile_row / down_ * height, y = tile_row % down_ * winograd_side;
  return {above + y, above + std::min(y + winograd_side, height)};
}

void TileSurvey::fill_strip(int64_t tile_row, Interval planes, std::vector<double>& strip) const {
  const auto& [slices, rows, columns] = work_.windows.axes;
  const int64_t slice = tile_row / down_, image = slice / work_.target_size[0];
  const int64_t first = std::max<int64_t>(columns.before, 0), last = std::min(columns.before + columns.size, pitch_);
  strip.assign(patch_side * pitch_, 0);
  for (int64_t plane = planes.first; plane < planes.last; ++plane) {
    const int64_t z = slices.position(slice % work_.target_size[0], plane);
    for (int64_t i = 0; i < patch_side; ++i) {
      const int64_t y = rows.position(tile_row % down_ * winograd_side, i);
      if (z < 0 || z >= slices.size || y < 0 || y >= rows.size) continue;
      const double* const row = energies_.as<double>() + ((image * slices.size + z) * rows.size + y) * columns.size;
      for (int64_t x = first; x < last; ++x) strip[i * pitch_ + x] += row[x - columns.before];
    }
  }
}

double TileSurvey::tile_energy(const std::vector<double>& strip, int64_t tile) const {
  std::array<double, patch_side> columns = {};
  for (int y = 0; y < patch_side; ++y) {
    for (int x = 0; x < patch_side; ++x) columns[x] += strip[y * pitch_ + tile * winograd_side + x];
  }
  return std::reduce(columns.begin(), columns.end());
}

std::vector<int64_t> TileSurvey::faint_windows() const {
  const int64_t width = work_.target_size[2];
  std::vector<std::vector<int64_t>> found(tile_rows());
  parallel_for(tile_rows(), cycles_of(winograd_side * width, window_test_cycles), [&](Interval own) {
    std::vector<double> strip, least(across_), columns(pitch_);
    for (int64_t tile_row = own.first; tile_row < own.last; ++tile_row) {
      fill_strip(tile_row, {0, work_.windows.axes[0].window}, strip);
      for (int64_t tile = 0; tile < across_; ++tile) least[tile] = tile_energy(strip, tile) * (1 / most_tile_energy);
      const Interval rows = target_rows(tile_row);
      for (int64_t y = 0; y < length(rows); ++y) {
        const double* const top = &strip[y * pitch_];
        for (int64_t x = 0; x < pitch_; ++x) columns[x] = top[x] + top[x + pitch_] + top[x + 2 * pitch_];
        for (int64_t x = 0; x < width; ++x) {
          if (columns[x] + columns[x + 1] + columns[x + 2] < least[x / winograd_side])
            found[tile_row].push_back((rows.first + y) * width + x);
        }
      }
    }
  });
  std::vector<int64_t> all;
  for (const std::vector<int64_t>& some : found) all.insert(all.end(), some.begin(), some.end());
  return all;
}

bool TileSurvey::has_faint_tap(const float* cotangent) const {
  const int64_t width = work_.target_size[2], planes = work_.windows.axes[0].window;
  plan::Buffer slopes(bytes_of_energies(work_.batch * work_.target_plane()));
  measure_energies(cotangent, work_.batch, work_.filters, work_.target_plane(), work_.has_channels_last,
                   slopes.as<double>());

  struct Terms {
    std::array<double, 9> of_taps = {};
    double of_tiles = 0, largest = 0;
  };
  std::vector<Terms> parts(tile_rows() * planes);
  parallel_for(std::ssize(parts), cycles_of(winograd_side * width, 2 * window_test_cycles), [&](Interval own) {
    std::vector<double> strip, tiles(across_);
    for (int64_t part = own.first; part < own.last; ++part) {
      fill_strip(part / planes, {part % planes, part % planes + 1}, strip);
      for (int64_t tile = 0; tile < across_; ++tile) tiles[tile] = tile_energy(strip, tile);
      const Interval rows = target_rows(part / planes);
      Terms terms;
      for (int64_t y = 0; y < length(rows); ++y) {
        for (int64_t x = 0; x < width; ++x) {
          const double slope = slopes.as<double>()[(rows.first + y) * width + x];
          terms.of_tiles += slope * tiles[x / winograd_side];
          terms.largest = std::max(terms.largest, slope * tiles[x / winograd_side]);
#pragma GCC unroll 9
          for (int tap = 0; tap < 9; ++tap) terms.of_taps[tap] += slope * strip[(y + tap / 3) * pitch_ + x + tap % 3];
        }
      }
      parts[part] = terms;
    }
  });
  for (int64_t plane = 0; plane < planes; ++plane) {
    Terms all;
    for (int64_t part = plane; part < std::ssize(parts); part += planes) {
      all.of_tiles += parts[part].of_tiles;
      all.largest = std::max(all.largest, parts[part].largest);
      std::ranges::transform(all.of_taps, parts[part].of_taps, all.of_taps.begin(), std::plus());
    }
    if (9 * std::ranges::min(all.of_taps) * most_tile_energy < all.of_tiles) return true;
    if (all.of_tiles < fewest_weight_terms * all.largest) return true;
  }
  return false;
}

}  // namespace weft::cpu

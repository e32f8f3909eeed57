#include "backends/cpu/native/conv/staging.hpp"

#include <algorithm>

#include "backends/cpu/simd/block_loops.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Of a box's copy: within L2.
constexpr int64_t staged_elements = 64 << 10;
/// The windows of one slice of a box: enough to repay its border, while a plane's copy and results stay in L1.
constexpr int64_t fewest_windows = 512, most_windows = 2048;
/// A box is at least a few rows and slices deep, since it copies those of its border again.
constexpr int64_t fewest_rows = 8, fewest_slices = 4;

}  // namespace

Staging::Staging(const Windows& windows, int64_t channels) : windows_(windows) {
  int64_t phases = 1;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = windows.axes[i];
    for (int64_t k = 0; k < axis.window; ++k) {
      const int64_t phase = k * axis.dilation % axis.stride;
      if (std::ranges::count(phases_[i], phase) == 0) phases_[i].push_back(phase);
    }
    phases *= std::ssize(phases_[i]);
  }
  const auto cut = [&](int i, int64_t most) {
    const WindowAxis& axis = windows.axes[i];
    extents_[i] = divide_up(axis.count, divide_up(axis.count, std::max<int64_t>(most, 1)));
    counts_[i] = divide_up(axis.count, extents_[i]);
    sides_[i] = extents_[i] + (axis.window - 1) * axis.dilation / axis.stride;
  };
  const int64_t room = staged_elements / (channels * phases);
  const int64_t in_slice =
      std::clamp(room / std::min(windows.axes[0].count, fewest_slices), fewest_windows, most_windows);
  cut(2, in_slice / std::min(windows.axes[1].count, fewest_rows));
  cut(1, in_slice / extents_[2]);
  cut(0, room / (extents_[1] * extents_[2]));
  channel_pitch_ = odd_pitch(phases * sides_[0] * slice_pitch());
}

Box Staging::box(int64_t index) const {
  Box box;
  for (int i = 2; i >= 0; index /= counts_[i--]) {
    const int64_t first = index % counts_[i] * extents_[i];
    box[i] = {first, std::min(first + extents_[i], windows_.axes[i].count)};
  }
  return box;
}

int64_t Staging::size(int64_t channels) const { return channels * channel_pitch_ + odd_pitch(1); }

std::vector<int64_t> Staging::tap_offsets(int64_t channels) const {
  const std::array<int64_t, 3> pitches = {slice_pitch(), row_pitch(), 1};
  const int64_t plane = sides_[0] * slice_pitch();
  const std::array<int64_t, 3> phase_pitches = {plane * std::ssize(phases_[1]) * std::ssize(phases_[2]),
                                                plane * std::ssize(phases_[2]), plane};
  std::vector<int64_t> taps = {0};
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = windows_.axes[i];
    std::vector<int64_t> finer;
    for (const int64_t outer : taps) {
      for (int64_t k = 0; k < axis.window; ++k) {
        const int64_t phase = std::ranges::find(phases_[i], k * axis.dilation % axis.stride) - phases_[i].begin();
        finer.push_back(outer + phase * phase_pitches[i] + k * axis.dilation / axis.stride * pitches[i]);
      }
    }
    taps = std::move(finer);
  }
  std::vector<int64_t> offsets(channels * taps.size());
  for (int64_t channel = 0, i = 0; channel < channels; ++channel) {
    for (const int64_t tap : taps) offsets[i++] = channel * channel_pitch_ + tap;
  }
  return offsets;
}

void Staging::copy(const float* planes, int64_t channels, const Box& box, float* to) const {
  std::fill_n(to, size(channels), 0.0F);
  struct Span {
    int64_t first_staged, first_pixel, count;
  };
  const auto inside = [&](int i, int64_t phase) {
    WindowAxis shifted = windows_.axes[i];
    shifted.before -= phase;
    const Interval kept = windows_reading(shifted, 0, {0, shifted.size}, {box[i].first, box[i].first + sides_[i]});
    return Span{kept.first - box[i].first, shifted.position(kept.first, 0), length(kept)};
  };
  const auto& [slices, rows, columns] = windows_.axes;
  const BlockStrides strides = {windows_.total(&WindowAxis::size), rows.stride * columns.size, columns.stride};
  for (const int64_t z_phase : phases_[0]) {
    for (const int64_t y_phase : phases_[1]) {
      for (const int64_t x_phase : phases_[2]) {
        const Span z = inside(0, z_phase), y = inside(1, y_phase), x = inside(2, x_phase);
        for (int64_t i = 0; i < z.count && y.count > 0 && x.count > 0; ++i) {
          const int64_t row = (z.first_pixel + i * slices.stride) * rows.size + y.first_pixel;
          block_loops().copy_4_bytes(
              {channels, y.count, x.count}, planes + row * columns.size + x.first_pixel, strides,
              to + (z.first_staged + i) * slice_pitch() + y.first_staged * row_pitch() + x.first_staged,
              {channel_pitch_, row_pitch(), 1});
        }
        to += sides_[0] * slice_pitch();
      }
    }
  }
}

}  // namespace weft::cpu

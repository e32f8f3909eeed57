// Where Winograd's method would be wrong. A tile's results share their rounding errors, which are as large as those of
// its largest pixels. So a window that is faint beside its tile, such as one of zeros, must be summed on its own.
#pragma once

#include <vector>

#include "backends/cpu/native/conv/correlation.hpp"

namespace weft::cpu {

/// Compares energies: a pixel's is its largest magnitude over the channels times their sum. That is about the sum of
/// their squares, but cannot underflow.
class TileSurvey {
 public:
  TileSurvey(const Correlation& work, const float* source);

  /// As image * target_plane + pixel, rising.
  std::vector<std::int64_t> faint_windows() const;
  /// Whether, in the weight's gradient, one tap's terms may be faint beside those that its tiles hold for the others.
  bool has_faint_tap(const float* cotangent) const;

 private:
  std::int64_t tile_rows() const { return work_.batch * work_.target_size[0] * down_; }
  /// The windows in a row of tiles, as whole rows of the target, counted through the batch.
  Interval target_rows(std::int64_t tile_row) const;
  /// The energies under a row of tiles, in rows of `pitch_`, summed over some of the window's planes.
  void fill_strip(std::int64_t tile_row, Interval planes, std::vector<double>& strip) const;
  double tile_energy(const std::vector<double>& strip, std::int64_t tile) const;

  const Correlation& work_;
  std::int64_t across_, down_, pitch_;
  mutable plan::Buffer energies_;
};

}  // namespace weft::cpu

// A padded copy of the pixels under a box of windows, in which every tap is a constant offset from its window.
//
// For three taps at stride 2, a row a b c d e f g is staged as two phases, a c e g and b d f. The taps of window i are
// then elements i and i + 1 of the first and element i of the second, so neighbouring windows fill a vector. Rows
// follow one another, and the few positions between them are computed and dropped.
#pragma once

#include <array>
#include <vector>

#include "backends/cpu/native/boxes.hpp"
#include "backends/cpu/products/gemm.hpp"

namespace weft::cpu {

class Staging {
 public:
  /// Picks boxes whose copy of that many channels stays in the cache.
  Staging(const Windows& windows, std::int64_t channels);

  std::int64_t boxes() const { return counts_[0] * counts_[1] * counts_[2]; }
  Box box(std::int64_t index) const;

  std::int64_t row_pitch() const { return sides_[2]; }
  std::int64_t slice_pitch() const { return sides_[1] * sides_[2]; }
  std::int64_t channel_pitch() const { return channel_pitch_; }
  /// From the first window of one of the box's slices to its last.
  std::int64_t positions(const Box& box) const { return (length(box[1]) - 1) * row_pitch() + length(box[2]); }
  /// The elements that a copy takes, with room to read its last position as a whole vector.
  std::int64_t size(std::int64_t channels) const;
  /// Of every element of a window over that many channels, in the weight's order.
  std::vector<std::int64_t> tap_offsets(std::int64_t channels) const;

  void copy(const float* planes, std::int64_t channels, const Box& box, float* to) const;

 private:
  Windows windows_;
  std::array<std::vector<std::int64_t>, 3> phases_;
  std::array<std::int64_t, 3> extents_ = {}, counts_ = {}, sides_ = {};
  std::int64_t channel_pitch_;
};

}  // namespace weft::cpu

// A scatter's updates, held back so that they can be applied by destination.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/interpret/loops.hpp"
#include "core/memory/buffer.hpp"

namespace weft::cpu {

/// Updates to one buffer of fewer than 2^31 elements. The buffer's pages are dealt to the bands in turn, so that even
/// the few rows that a part of a smooth warp reaches belong to all of them.
class ScatterQueue {
 public:
  /// `bands` is a power of two.
  ScatterQueue(DType dtype, int bands, std::int64_t capacity);

  void clear();
  /// Queues the additions of a walk from element `start` on.
  void push(std::int64_t start, const void* lanes, const Walk& walk);
  void push(std::int64_t start, const Taps& taps);
  /// Ends the pushing.
  void sort_by_band();
  /// Makes one band's updates, in the order in which they were pushed.
  void apply(int band, void* destination) const;

 private:
  /// Consecutive updates that all fall in one band.
  struct Run {
    int band;
    std::int64_t first, count;
  };

  static constexpr int page_bits = 12;

  int band_of(std::int32_t offset) const { return offset >> page_bits & (bands_ - 1); }
  bool find_long_runs();
  template <class Lane>
  void sort_updates();

  TransferLoop accumulate_;
  int bands_;
  std::int64_t lane_bytes_, size_ = 0;
  detail::BufferPtr offsets_, lanes_;
  std::vector<Run> runs_;  ///< By band.
};

}  // namespace weft::cpu

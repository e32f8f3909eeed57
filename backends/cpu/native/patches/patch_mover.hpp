// Moving elements between an image and its patches, a box at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/native/boxes.hpp"
#include "backends/cpu/simd/block_loops.hpp"

namespace weft::cpu {

/// Where the patches of some windows of consecutive planes are stored. Channels first they are
/// [planes, K, windows] with rows `row_stride` apart; channels last, [windows, K * C] of one image.
struct PatchTile {
  std::int64_t planes;
  Box windows;  ///< A piece from a BoxCutter.
  std::int64_t row_stride;
};

class PatchMover {
 public:
  /// A plane is one channel of an image, or with channels last all `channels` of them.
  PatchMover(const Windows& windows, DType dtype, Layout layout = Layout::channels_first, std::int64_t channels = 1);

  /// Writes the whole tile. `image` is the start of its first plane and `patches` that of its first window.
  void extract(const PatchTile& tile, const void* image, void* patches) const;
  /// Adds those elements of the tile that lie in `pixels`. If no two windows overlap it may store them instead,
  /// so the image must start as zeros.
  void fold(const PatchTile& tile, const Box& pixels, const void* patches, void* image) const;

 private:
  struct Block;
  template <class Visit>
  void for_each_block(const PatchTile& tile, const Box& pixels, const Visit& visit) const;
  template <class Visit>
  void for_each_block_of_row(Block block, const PatchTile& tile, Interval pixels, const Visit& visit) const;

  Windows windows_;
  Layout layout_;
  std::int64_t channels_, element_bytes_;
  bool reaches_padding_ = false, windows_overlap_ = false;
  MoveBlock copy_, add_;
};

}  // namespace weft::cpu

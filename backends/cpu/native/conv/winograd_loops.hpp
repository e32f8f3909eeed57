// The transforms of Winograd's F(4 x 4, 3 x 3), compiled for each instruction set. They have channels or filters in the
// lanes, and read and write the transformed values in whole vectors. Strides count elements.
#pragma once

#include <cstdint>

#include "backends/cpu/native/conv/ending.hpp"
#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {

/// A tile of 4 x 4 results is made from 6 x 6 pixels, by 36 products that are independent of each other.
inline constexpr int winograd_side = 4, winograd_points = 36;
inline constexpr int longest_tile_run = 15, longest_energy_run = 1024;

/// Tiles side by side, in several planes. Pixels outside a plane read as 0 and are not written.
struct TileRun {
  std::int64_t tiles, planes;
  float* pixels;
  std::int64_t plane_stride, height, width;
  std::int64_t y, x;  ///< Of the first tile's corner.
  /// values[point * point_stride + tile * tile_stride + plane].
  float* values;
  std::int64_t point_stride, tile_stride;
  /// Above 1 if the channels are last. Only then can results have an ending.
  std::int64_t pixel_stride = 1;
  Ending ending = {};
};

struct FilterBlock {
  std::int64_t filters, channels;
  /// Nine taps at taps[filter * filter_stride + channel * channel_stride].
  float* taps;
  std::int64_t filter_stride, channel_stride;
  bool is_mirrored;
  /// values[point * point_stride + channel * row_stride + filter].
  float* values;
  std::int64_t point_stride, row_stride;
  /// If so, each of those taps is a vector of filters, and all places are as many times as far.
  bool has_vectors = false;
};

struct WinogradLoops {
  void (*from_pixels)(const TileRun& run);
  void (*from_filters)(const FilterBlock& block);
  void (*from_cotangent)(const TileRun& run);
  /// These two return whether all that they wrote is finite.
  bool (*to_results)(const TileRun& run);
  bool (*to_filter_gradient)(const FilterBlock& block);
  /// For each of `count` pixels in a run, its largest magnitude over the planes times their sum.
  void (*to_energies)(const float* pixels, std::int64_t planes, std::int64_t plane_stride, std::int64_t count,
                      double* energies);
  /// The same with the channels last.
  void (*pixels_to_energies)(const float* pixels, std::int64_t channels, std::int64_t count, double* energies);
};
WEFT_PER_ISA(WinogradLoops, winograd_loops)

}  // namespace weft::cpu

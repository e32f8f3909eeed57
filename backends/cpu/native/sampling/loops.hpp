// The samplers' leaf loops, as the code that cuts their work sees them. Samples go through in tiles: a source fills
// a tile's coordinates, a tap loop reads them, and a gradient returns the same way. Axes are counted x first.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/isa.hpp"
#include "ops/sampling/samplers.hpp"

namespace weft::cpu::sample {

using detail::PositionSource;

inline constexpr int tile_samples = 256;
/// Loops may run this far past a tile's last sample, so that they need no remainder.
inline constexpr int widest_vector = 16;
inline constexpr int column_length = tile_samples + widest_vector;

/// A number for each axis and sample of a tile.
union alignas(64) Columns {
  float f32[3][column_length];
  double f64[3][column_length];
};

/// Consecutive samples of one batch item.
struct Tile {
  std::int64_t first;
  int count;
  int skipped = 0;  ///< Whole vectors at the start that the general loops leave alone.
  /// The next tile's positions in equal parts, which the fast path prefetches while it has only arithmetic to do.
  const void* upcoming[3];
  Columns base;  ///< For theta and flows: each sample's own position.
  /// In the working dtype. The last one repeats up to a whole vector. A flow's count from `base`: see sample_at.hpp.
  Columns coordinates;
  Columns gradient;  ///< With respect to the coordinates.
};

/// How positions are given.
struct Source {
  PositionSource kind;
  int rank;
  std::int64_t size[3];  ///< Of the result; 1 past the rank. Not used for a grid.
  std::int64_t samples;  ///< In a batch item.
  bool is_normalized, align_corners, is_homography;
  bool is_planar;           ///< A flow with its components first.
  const void* base_points;  ///< Along x, with a vector to spare; nullptr if rows are too long to keep.
};

inline constexpr int max_theta_entries = 16, max_taps = 64;

/// A strip is this many consecutive samples of a batch item, or its last few.
inline constexpr int strip_samples = 64;
/// Of some coordinates, NaN aside. `low` is above `high` if there are none.
struct Range {
  double low, high;
};

/// `positions` and `gradient` point at one batch item's.
struct SourceLoops {
  void (*base_points)(const Source&, std::int64_t first, std::int64_t count, void* points);
  void (*read)(const Source&, const void* positions, Tile&);
  /// For a grid or a flow.
  void (*write_gradient)(const Source&, const Tile&, void* gradient);
  /// Adds to theta's entries. The tile is the one that `read` filled.
  void (*add_theta_gradient)(const Source&, const void* theta, Tile&, double* sums);
  /// Between columns and a grid's [count, rank].
  void (*interleave)(const Columns&, int rank, int count, void* grid);
  void (*deinterleave)(const void* grid, int rank, int count, Columns&);
  /// Writes the Range of one axis's coordinates for each of the tile's strips.
  void (*find_ranges)(const Source&, const Tile&, int axis, Range* ranges);
};
struct SourceTable {
  SourceLoops f32, f64, f32_widened;
};

/// A coordinate g is at pixel (g + shift) * scale + offset.
struct Axis {
  std::int64_t size, stride;
  double shift, scale, offset;
};

struct Sampler {
  int rank;
  Axis axes[3];
  Mode mode;
  Padding padding;
  bool align_corners, is_flow;
  DType image, working;
  double outside;  ///< What a tap outside the image reads.
  /// For nearest, in the image's dtype: that value, and the result for a NaN coordinate.
  unsigned char outside_bytes[8], no_value_bytes[8];
  std::int64_t sample_stride, value_channel_stride;  ///< Of the result and its cotangent.
};

/// Whether the fast path takes all of a pixel's channels at once.
[[gnu::always_inline]] inline bool is_picture(const Sampler& sampler) {
  return sampler.rank == 2 && sampler.sample_stride <= 4;
}

/// Some channels of one image, and of a tile's results or cotangents.
struct Channels {
  std::int64_t count;
  void* image;  ///< Or its gradient.
  std::int64_t stride;
  void* values;
  std::int64_t first_offset = 0;  ///< Of image[0], where a gradient is kept for some rows only.
};

using TapLoop = void (*)(const Sampler&, Tile&, const Channels&);
struct TapLoops {
  TapLoop forward;
  TapLoop add_position_gradient;  ///< To the tile's.
  TapLoop add_image_gradient;
  /// Writes the offsets of those of one sample's taps that lie in the image, and returns how many they are.
  int (*list_taps)(const Sampler&, const Tile&, int sample, std::int64_t* offsets) = nullptr;
};
struct TapTable {
  TapLoops (*choose)(const Sampler&);
};

}  // namespace weft::cpu::sample

namespace weft::cpu {
WEFT_PER_ISA(sample::SourceTable, sample_sources)
/// Serves every sampler.
WEFT_PER_ISA(sample::TapTable, general_taps)
/// The fast path. Its loops are nullptr where it does not apply.
WEFT_PER_ISA(sample::TapTable, block_taps)
}  // namespace weft::cpu

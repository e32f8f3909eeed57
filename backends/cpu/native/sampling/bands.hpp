// Cutting the samplers' image gradient by destination: into bands of rows, which are slices of the outermost axis.
//
// A band takes the samples that fall in it, and has private memory for just the rows that they reach. Neighbouring
// bands share a few rows, which are summed afterwards. Where samples lie far from their neighbours, no cut of strips
// gives narrow bands, and large work sorts the samples first.
#pragma once

#include <vector>

#include "backends/cpu/native/sampling/launch.hpp"

namespace weft::cpu::sample {

struct Band {
  std::int64_t image;
  Interval rows;
  /// Numbered through the batch items that read the image. In rising order.
  std::vector<Interval> strips;
};

/// The work of the image's gradient.
Cycles scatter_cycles(const Sampling& sampling);

/// Up to `per_image` bands for each image, as many as are worth their shared rows.
/// Samples that `are_sorted` have paid for more than that.
std::vector<Band> find_bands(const Sampling& sampling, void* positions, std::int64_t per_image, bool are_sorted);

/// Numbers ranges of rows by a coordinate along the outermost axis. What lies outside, or is NaN, goes to an end.
class RowBuckets {
 public:
  static constexpr int count = 256;

  explicit RowBuckets(const Sampler& sampler);
  int of(double coordinate) const {
    const double bucket = coordinate * scale_ + offset_;
    return bucket > 0 ? static_cast<int>(std::min<double>(bucket, count - 1)) : 0;
  }

 private:
  double scale_, offset_;
};

/// The same samples as a grid [images, samples, rank] in the order of their RowBuckets, with their cotangents.
struct SortedSamples {
  SortedSamples(const Sampling& unsorted, void* positions, void* cotangent);
  /// What making one costs.
  static Cycles cycles(const Sampling& unsorted);

  Sampling sampling;
  plan::Buffer grid, values;
};

inline std::int64_t strips_per_item(const Sampling& sampling) {
  return detail::divide_up(sampling.positions.source.samples, strip_samples);
}
inline std::int64_t strips_per_image(const Sampling& sampling) {
  return strips_per_item(sampling) * (sampling.batch / sampling.images);
}

/// Reads the coordinates of some of an image's strips, and calls visit(batch item) after each tile.
template <class Visit>
void for_each_tile(const Sampling& sampling, void* positions, std::int64_t image, Interval strips, Tile& tile,
                   const Visit& visit) {
  const std::int64_t per_item = strips_per_item(sampling);
  for (std::int64_t reader = strips.first / per_item; reader * per_item < strips.last; ++reader) {
    const Piece piece = {
        image + reader, std::max<std::int64_t>(strips.first - reader * per_item, 0) * strip_samples,
        std::min((strips.last - reader * per_item) * strip_samples, sampling.positions.source.samples)};
    sampling.positions.for_each_tile(positions, piece, tile, [&] { visit(piece.item); });
  }
}

}  // namespace weft::cpu::sample

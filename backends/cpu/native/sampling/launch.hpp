// What the samplers' launches share: positions, the image, and the cutting of samples into tasks.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "backends/cpu/native/sampling/loops.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu::sample {

inline void* element_at(void* data, std::int64_t index, DType dtype) {
  return static_cast<std::byte*>(data) + index * detail::size_of(dtype);
}

/// Samples `first` up to `last` of one item.
struct Piece {
  std::int64_t item, first, last;
};

/// Items of equally many samples, cut by size alone: a long item into pieces, and short ones several to a task.
class Cut {
 public:
  /// `cost` is about the number of pixels that a sample reads.
  Cut(std::int64_t items, std::int64_t samples, std::int64_t cost);

  std::int64_t pieces_per_item() const { return pieces_per_item_; }

  /// Calls visit(piece, its number within its item, a tile to work in) in parallel.
  template <class Visit>
  void for_each_piece(const Visit& visit) const {
    parallel_for(items_ * pieces_per_item_, piece_cycles_, [&](Interval pieces) {
      Tile tile;
      for (std::int64_t i = pieces.first; i < pieces.last; ++i) {
        const std::int64_t item = pieces_per_item_ == 1 ? i : i / pieces_per_item_;
        const std::int64_t first = (i - item * pieces_per_item_) * piece_samples_;
        visit(Piece{item, first, std::min(samples_, first + piece_samples_)}, i - item * pieces_per_item_, tile);
      }
    });
  }

 private:
  std::int64_t items_, samples_, piece_samples_, pieces_per_item_;
  Cycles piece_cycles_;
};

/// A grid, theta or flow of a known type, giving `size` samples for each batch item.
class Positions {
 public:
  Positions(const detail::SampleDefinition& definition, const detail::TensorType& type, int rank, DType working);
  Positions(const Positions&) = delete;
  Positions& operator=(const Positions&) = delete;

  /// Reads the piece's coordinates a tile at a time, calling visit() after each. Its item is a batch index.
  template <class Visit>
  void for_each_tile(void* data, const Piece& piece, Tile& tile, const Visit& visit) const {
    const void* item = item_of(data, piece.item);
    for (tile.first = piece.first; tile.first < piece.last; tile.first += tile_samples) {
      tile.count = static_cast<int>(std::min<std::int64_t>(tile_samples, piece.last - tile.first));
      loops.read(source, item, tile);
      visit();
    }
  }

  /// Writes the gradient of `data`, given a function that sets a tile's for a batch item.
  void write_gradient(void* data, void* gradient, std::int64_t cost,
                      const std::function<void(std::int64_t item, Tile&)>& set_tile_gradient) const;

  std::int64_t held_bytes() const { return plan::bytes_held_by(base_points_); }

  const SourceLoops& loops;
  Source source;
  const std::int64_t batch;

 private:
  void* item_of(void* data, std::int64_t item) const {
    return element_at(data, batch == 1 ? 0 : item * item_elements_, dtype_);
  }

  DType dtype_;
  std::int64_t item_elements_;
  std::vector<double> base_points_;  // Or twice as many floats.
};

/// A sampler's call, prepared.
struct Sampling {
  explicit Sampling(const plan::NativeRequest& request);

  /// Channels from group * group_size on, of the image for batch item `item`.
  Channels channels_of(void* image, std::int64_t item, std::int64_t group) const;
  /// The same with the values at the tile.
  Channels channels_at(void* image, void* values, std::int64_t item, std::int64_t group, std::int64_t first) const;

  /// Where batch item `item` begins among the values.
  std::int64_t values_offset(std::int64_t item) const {
    return shares_values ? 0 : item * channels * positions.source.samples;
  }

  /// Of the samples that read one image, counted through its batch items.
  std::int64_t samples_per_image() const { return positions.source.samples * (batch / images); }

  plan::NativeRequest request;
  Sampler sampler;
  Positions positions;
  TapLoops loops;
  DType result;
  std::int64_t batch, images, channels, pixels;
  std::int64_t channel_stride;      ///< In the image.
  std::int64_t group_size, groups;  ///< Channels that go through the samples together.
  std::int64_t taps = 1;            ///< Of one sample in one channel.
  bool shares_values = false;       ///< Whether one set of values serves the whole batch, as it may in a splat.
};

void write_image_gradient(const Sampling& sampling, void* positions, void* cotangent, void* gradient);

}  // namespace weft::cpu::sample

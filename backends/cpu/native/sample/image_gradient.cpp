// The samplers' image gradient. No two tasks add to one place: they take different images or channels, and where
// that gives too few, different chunks of the samples, each with a buffer of its own for the rows that it touches.
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

#include "backends/cpu/native/sample/launch.hpp"

namespace weft::cpu::sample {
namespace {

using detail::divide_up;

constexpr std::int64_t wanted_tasks = 8;
/// In taps: what makes a task worth starting.
constexpr std::int64_t task_cost = 1 << 16;

/// A range along the image's outermost axis.
struct Rows {
  std::int64_t first, last;
  std::int64_t count() const { return last - first; }
};

/// Holds every block and tap of the samples whose coordinates lie from `low` to `high`.
Rows rows_reached(const Sampler& sampler, double low, double high) {
  const Axis& axis = sampler.axes[sampler.rank - 1];
  const auto size = static_cast<double>(axis.size);
  if (axis.scale == 0) return {0, 1};
  if (low > high) low = high = 0;
  const auto to_pixels = [&](double coordinate) {
    return std::clamp((coordinate + axis.shift) * axis.scale + axis.offset, -2 * size, 2 * size);
  };
  // The taps' reach, and what rounding in f32 can add to it.
  const double margin = (sampler.mode == Mode::cubic ? 2 : 1) + (size + 1) * 0x1p-20;
  double first = to_pixels(low) - margin, last = to_pixels(high) + margin;
  if (sampler.padding == Padding::circular && (first < 0 || last > size - 1)) return {0, axis.size};
  if (sampler.padding == Padding::reflection) {
    const double mirrored_first = -first, mirrored_last = 2 * (size - 1) - last;
    first = std::min(first, mirrored_last), last = std::max(last, mirrored_first);
  }
  const double block = std::min(size, sampler.mode == Mode::cubic ? 4.0 : 2.0);
  return {static_cast<std::int64_t>(std::clamp(std::ceil(first), 0.0, size - block)),
          static_cast<std::int64_t>(std::clamp(std::floor(last) + 1, block, size))};
}

/// Samples `first` up to `last` of those that read one image, counted through its batch items.
struct Chunk {
  std::int64_t image, first, last;
  Rows rows;
};

std::vector<Chunk> joined_in_pairs(const std::vector<Chunk>& chunks) {
  std::vector<Chunk> pairs;
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    Chunk& pair = pairs.emplace_back(chunks[i]);
    if (i + 1 == chunks.size() || chunks[i + 1].image != pair.image) continue;
    const Chunk& next = chunks[++i];
    pair.last = next.last;
    pair.rows = {std::min(pair.rows.first, next.rows.first), std::max(pair.rows.last, next.rows.last)};
  }
  return pairs;
}

class Scatter {
 public:
  Scatter(const Sampling& sampling, void* positions, void* cotangent, void* gradient)
      : s_(sampling),
        positions_(positions),
        cotangent_(cotangent),
        gradient_(gradient),
        outer_(s_.sampler.axes[s_.sampler.rank - 1]),
        row_pixels_(s_.pixels / outer_.size),
        samples_(s_.positions.source.samples * (s_.batch / s_.images)) {}

  void run() const {
    const std::int64_t units = s_.images * s_.groups, unit_cost = samples_ * s_.group_size * s_.taps;
    const std::int64_t per_image =
        std::min({divide_up(wanted_tasks, units), unit_cost / task_cost, samples_ / tile_samples});
    if (per_image > 1) {
      const std::vector<Chunk> chunks = find_chunks(per_image);
      if (std::ssize(chunks) > s_.images) return run_chunks(chunks);
    }
    // With units enough, each clears its own planes just before it adds to them, while they are in the cache.
    const bool is_cleared = units < wanted_tasks;
    if (is_cleared) {
      Cut(1, s_.images * s_.channels * s_.pixels, 1).for_each_piece([&](const Piece& piece, std::int64_t, Tile&) {
        clear(element_at(gradient_, piece.first, s_.sampler.image), piece.last - piece.first);
      });
    }
    const std::int64_t per_task = divide_up(task_cost, unit_cost + s_.group_size * s_.pixels);
    parallel_for(divide_up(units, per_task), [&](std::int64_t task) {
      for (std::int64_t unit = task * per_task; unit < std::min(units, (task + 1) * per_task); ++unit) {
        const std::int64_t image = unit / s_.groups, group = unit % s_.groups;
        const Channels channels = s_.channels_at(gradient_, cotangent_, image, group, 0);
        if (!is_cleared) clear(channels.image, channels.count * s_.pixels);
        add_chunk({image, 0, samples_, {0, outer_.size}}, group, channels.image);
      }
    });
  }

 private:
  bool is_planar() const { return s_.sampler.sample_stride == 1; }
  std::int64_t pixels_in(const Rows& rows) const { return rows.count() * row_pixels_; }

  template <class Visit>
  void for_each_tile(const Chunk& chunk, const Visit& visit) const {
    const std::int64_t samples = s_.positions.source.samples;
    Tile tile;
    for (std::int64_t start = 0, item = chunk.image; start < chunk.last; start += samples, ++item) {
      const Piece piece{item, std::max<std::int64_t>(chunk.first - start, 0), std::min(chunk.last - start, samples)};
      s_.positions.for_each_tile(positions_, piece, tile, [&] { visit(item, tile); });
    }
  }

  void clear(void* elements, std::int64_t count) const {
    std::memset(elements, 0, count * detail::size_of(s_.sampler.image));
  }

  /// Adds to `target`, which holds the chunk's rows of one group of channels.
  void add_chunk(const Chunk& chunk, std::int64_t group, void* target) const {
    for_each_tile(chunk, [&](std::int64_t item, Tile& tile) {
      Channels channels = s_.channels_at(gradient_, cotangent_, item, group, tile.first);
      channels.image = target;
      channels.stride = is_planar() ? pixels_in(chunk.rows) : 1;
      channels.first_offset = chunk.rows.first * outer_.stride;
      s_.loops.add_image_gradient(s_.sampler, tile, channels);
    });
  }

  /// Up to `per_image` chunks for each image; fewer if their buffers would cost more than their taps.
  std::vector<Chunk> find_chunks(std::int64_t per_image) const {
    const std::int64_t length = divide_up(samples_, per_image * tile_samples) * tile_samples;
    std::vector<Chunk> chunks;
    for (std::int64_t image = 0; image < s_.images; ++image) {
      for (std::int64_t first = 0; first < samples_; first += length) {
        chunks.push_back({image, first, std::min(samples_, first + length), {}});
      }
    }
    parallel_for(std::ssize(chunks), [&](std::int64_t i) {
      double range[] = {std::numeric_limits<double>::infinity(), -std::numeric_limits<double>::infinity()};
      for_each_tile(chunks[i], [&](std::int64_t, const Tile& tile) {
        s_.positions.loops.widen_range(tile, s_.sampler.rank - 1, range);
      });
      chunks[i].rows = rows_reached(s_.sampler, range[0], range[1]);
    });

    const auto spare_pixels = [&] {
      std::int64_t total = -s_.images * s_.pixels;
      for (const Chunk& chunk : chunks) total += pixels_in(chunk.rows);
      return total;
    };
    while (spare_pixels() > s_.images * samples_ * std::max<std::int64_t>(s_.taps, 4)) chunks = joined_in_pairs(chunks);
    return chunks;
  }

  void run_chunks(const std::vector<Chunk>& chunks) const {
    const DType dtype = s_.sampler.image;
    std::vector<std::int64_t> starts = {0};
    for (const Chunk& chunk : chunks) starts.push_back(starts.back() + pixels_in(chunk.rows) * s_.channels);
    plan::Buffer buffers(starts.back() * detail::size_of(dtype));
    parallel_for(std::ssize(chunks) * s_.groups, [&](std::int64_t task) {
      const std::int64_t i = task / s_.groups, group = task % s_.groups;
      const std::int64_t plane = pixels_in(chunks[i].rows), channel = group * s_.group_size;
      void* target = element_at(buffers.host(), starts[i] + channel * plane, dtype);
      clear(target, std::min(s_.group_size, s_.channels - channel) * plane);
      add_chunk(chunks[i], group, target);
    });
    if (dtype == DType::f32) return sum_chunks(chunks, starts, buffers.as<float>());
    sum_chunks(chunks, starts, buffers.as<double>());
  }

  /// In chunk order, over spans short enough to stay in the L1 cache.
  template <class T>
  void sum_chunks(const std::vector<Chunk>& chunks, const std::vector<std::int64_t>& starts, const T* buffers) const {
    constexpr std::int64_t span = 2048;
    const std::int64_t planes = is_planar() ? s_.channels : 1, plane = outer_.size * outer_.stride;
    Cut(s_.images * planes, plane, 1).for_each_piece([&](const Piece& piece, std::int64_t, Tile&) {
      T* total = static_cast<T*>(gradient_) + piece.item * plane;
      for (std::int64_t first = piece.first; first < piece.last; first += span) {
        const std::int64_t last = std::min(piece.last, first + span);
        std::fill(total + first, total + last, T{0});
        for (std::size_t i = 0; i < chunks.size(); ++i) {
          if (chunks[i].image != piece.item / planes) continue;
          const std::int64_t from = chunks[i].rows.first * outer_.stride, to = chunks[i].rows.last * outer_.stride;
          const T* part = buffers + starts[i] + piece.item % planes * (to - from);
          for (std::int64_t at = std::max(first, from); at < std::min(last, to); ++at) total[at] += part[at - from];
        }
      }
    });
  }

  const Sampling& s_;
  void *positions_, *cotangent_, *gradient_;
  Axis outer_;
  std::int64_t row_pixels_;
  std::int64_t samples_;  ///< That read one image.
};

}  // namespace

void write_image_gradient(const Sampling& sampling, void* positions, void* cotangent, void* gradient) {
  Scatter(sampling, positions, cotangent, gradient).run();
}

}  // namespace weft::cpu::sample

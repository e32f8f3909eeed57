// Convolution as matrix products, a tile of patches at a time: the whole patch matrix never exists.
#include <algorithm>
#include <type_traits>

#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/native/patches/patch_mover.hpp"
#include "backends/cpu/products/gemm.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Of patches in a tile: within L2.
constexpr int64_t patch_tile_elements = 48 << 10;
/// Tiles may outgrow that to have this many windows, or reading the weights would rival the product.
constexpr int64_t fewest_tile_windows = 192;
/// Of a patch's elements, in one share of the channels: enough to repay packing the cotangent for it.
constexpr int64_t fewest_patch_elements = 128;
/// In one share of the filters: enough to repay packing the patches for it.
constexpr int64_t fewest_filters = 64;

void multiply(const Gemm<std::uint64_t>& gemm) {
  for (int64_t i = 0; i < gemm.m; ++i) {
    std::uint64_t* row = gemm.c + i * gemm.c_row;
    std::fill_n(row, gemm.n, 0);
    for (int64_t p = 0; p < gemm.k; ++p) {
      const std::uint64_t factor = *gemm.a.from(i, p).data;
      for (int64_t j = 0; j < gemm.n; ++j) row[j] += factor * gemm.b.data[p * gemm.b.row + j];
    }
  }
}

/// Integers run as uint64_t, which wraps. A unit is one group of one image.
template <class T>
class TiledConv : ConvProblem {
 public:
  explicit TiledConv(const ConvProblem& problem)
      : ConvProblem(problem),
        mover_(windows, dtype),
        tile_windows_(
            std::max(patch_tile_elements / depth, std::min(fewest_tile_windows, 16 * patch_tile_elements / depth + 1))),
        tiles_(all_windows, tile_windows_),
        unit_pixels_(channels * volume(all_pixels)),
        unit_results_(filters * volume(all_windows)) {}

  void run(const ConvBuffers<T>& buffers) const {
    if (buffers.result != nullptr) convolve(buffers);
    if constexpr (std::is_floating_point_v<T>) {
      if (buffers.image_gradient != nullptr) differentiate_image(buffers);
      if (buffers.weight_gradient != nullptr) differentiate_weight(buffers);
    }
  }

 private:
  int64_t patch_bytes() const { return depth * std::min(tile_windows_, volume(all_windows)) * int64_t{sizeof(T)}; }
  const T* weight_of(const ConvBuffers<T>& buffers, int64_t unit) const {
    return buffers.weight + unit % groups * filters * depth;
  }
  MatrixView<T> cotangent_of(const ConvBuffers<T>& buffers, int64_t unit, const Box& tile) const {
    return {buffers.cotangent + unit * unit_results_ + start_of(tile, all_windows), volume(all_windows)};
  }

  void multiply_tile(Gemm<T> gemm) const {
    gemm.rounds = rounds && is_worth_rounding(gemm.m, gemm.n, gemm.k, false);
    multiply(gemm);
  }

  MatrixView<T> patches_of(const T* planes, int64_t some_channels, const Box& tile, T* room) const {
    if (is_pointwise()) return {planes + start_of(tile, all_windows), volume(all_pixels)};
    mover_.extract({some_channels, tile, volume(tile)}, planes, room);
    return {room, volume(tile)};
  }

  /// Calls work(item, patches) for `items` equal shares of the whole.
  template <class Work>
  void for_each_item(int64_t items, const Work& work) const {
    parallel_for(items, cycles() / static_cast<double>(items), [&](Interval own) {
      const detail::Scratch patches(patch_bytes());
      for (int64_t item = own.first; item < own.last; ++item) work(item, patches.as<T>());
    });
  }

  void convolve(const ConvBuffers<T>& buffers) const {
    const int64_t tiles = batch * groups * tiles_.count();
    const Cycles extracting = cycles_of(batch * groups * volume(all_windows) * depth, element_cycles);
    const int64_t shares = parts_worth_cutting(cycles(), tiles, extracting, filters / fewest_filters);
    for_each_item(tiles * shares, [&](int64_t item, T* room) {
      const int64_t unit = item / shares / tiles_.count();
      const Box tile = tiles_[item / shares % tiles_.count()];
      const Interval own = piece_of(filters, shares, item % shares);
      T* result = buffers.result + unit * unit_results_ + own.first * volume(all_windows) + start_of(tile, all_windows);
      multiply_tile(Gemm<T>{length(own),
                            volume(tile),
                            depth,
                            {weight_of(buffers, unit) + own.first * depth, depth},
                            patches_of(buffers.image + unit * unit_pixels_, channels, tile, room),
                            result,
                            volume(all_windows)});
    });
  }

  /// Into how many shares of the channels a gradient's `tasks` should each be cut.
  int64_t channel_shares(int64_t tasks) const {
    return parts_worth_cutting(cycles(), tasks, 0, channels / divide_up(fewest_patch_elements, depth / channels));
  }

  /// An item owns a band of some channels, and repeats the products of the windows that it shares with the next band.
  void differentiate_image(const ConvBuffers<T>& buffers) const {
    const int axis = 3 - windows.rank;
    const WindowAxis& along = windows.axes[axis];
    const Cycles repeated = cycles_of((along.window - 1) * along.dilation, cycles() / static_cast<double>(along.size));
    const int64_t wanted = parts_worth_cutting(cycles(), batch * groups, repeated, tiles_.count());
    const BoxCutter bands(all_pixels, divide_up(along.size, wanted) * (volume(all_pixels) / along.size), axis);
    const int64_t shares = channel_shares(batch * groups * bands.count()), window = depth / channels;
    for_each_item(batch * groups * bands.count() * shares, [&](int64_t item, T* patches) {
      const int64_t unit = item / shares / bands.count();
      const Box band = bands[item / shares % bands.count()];
      const Interval own = piece_of(channels, shares, item % shares);
      T* gradient = buffers.image_gradient + unit * unit_pixels_ + own.first * volume(all_pixels);
      for (int64_t channel = 0; channel < length(own); ++channel) {
        std::fill_n(gradient + channel * volume(all_pixels) + start_of(band, all_pixels), volume(band), T{0});
      }
      Box touching = all_windows;
      touching[axis] = windows_touching(windows, band)[axis];
      const BoxCutter tiles(touching, tile_windows_);
      for (int64_t i = 0; i < tiles.count(); ++i) {
        const Box tile = tiles[i];
        multiply_tile(Gemm<T>{length(own) * window,
                              volume(tile),
                              filters,
                              {weight_of(buffers, unit) + own.first * window, 1, depth},
                              cotangent_of(buffers, unit, tile),
                              patches,
                              volume(tile)});
        mover_.fold({length(own), tile, volume(tile)}, band, patches, gradient);
      }
    });
  }

  /// The tiles of a group are cut into parts, each with a partial sum. If those are few, the channels are shared out
  /// too.
  void differentiate_weight(const ConvBuffers<T>& buffers) const {
    const int64_t tiles = batch * tiles_.count(), window = depth / channels;
    const int64_t parts = parts_worth_cutting(cycles(), groups, partial_sum_cycles(), tiles);
    const int64_t shares = channel_shares(groups * parts);
    const PartialResults sums(buffers.weight_gradient, dtype, groups * filters * depth, parts);
    for_each_item(parts * groups * shares, [&](int64_t item, T* patches) {
      const int64_t part = item / shares / groups, group = item / shares % groups;
      const Interval own_tiles = piece_of(tiles, parts, part), own = piece_of(channels, shares, item % shares);
      for (int64_t i = own_tiles.first; i < own_tiles.last; ++i) {
        const int64_t unit = i / tiles_.count() * groups + group;
        const Box tile = tiles_[i % tiles_.count()];
        const T* planes = buffers.image + unit * unit_pixels_ + own.first * volume(all_pixels);
        multiply_tile(Gemm<T>{filters, length(own) * window, volume(tile), cotangent_of(buffers, unit, tile),
                              patches_of(planes, length(own), tile, patches).transposed(),
                              sums.part<T>(part) + group * filters * depth + own.first * window, depth,
                              i > own_tiles.first});
      }
    });
    sums.fold();
  }

  PatchMover mover_;
  int64_t tile_windows_;
  BoxCutter tiles_;
  int64_t unit_pixels_, unit_results_;
};

template <class T>
plan::Launch prepare_tiled(const ConvProblem& problem, const detail::List<int>& wrt) {
  return {[kernel = TiledConv<T>(problem), wrt](const plan::Bindings& bindings) { kernel.run({bindings, wrt}); }};
}

}  // namespace

plan::Launch prepare_tiled_conv(const ConvProblem& problem, const detail::List<int>& wrt) {
  if (!detail::is_floating(problem.dtype)) return prepare_tiled<std::uint64_t>(problem, wrt);
  return detail::visit_floating(problem.dtype, [&]<class T>(T) { return prepare_tiled<T>(problem, wrt); });
}

}  // namespace weft::cpu

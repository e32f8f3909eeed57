// Convolution as matrix products, a tile of patches at a time: the whole patch matrix never exists.
#include "backends/cpu/native/windows/conv.hpp"

#include <algorithm>
#include <type_traits>

#include "backends/cpu/blas.hpp"
#include "backends/cpu/native/windows/kernels.hpp"
#include "backends/cpu/native/windows/patch_mover.hpp"
#include "backends/cpu/parallel.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Of patches in a tile: within L2.
constexpr int64_t tile_elements = 48 << 10;
/// Tiles may outgrow that to have this many windows, or packing the weights would rival the product.
constexpr int64_t fewest_windows = 192;
constexpr int64_t task_products = 256 << 10;
/// How many tasks the gradients aim for, where more of them would repeat work or need more private sums.
constexpr int64_t gradient_tasks = 16;

template <class T>
void multiply(const Blas& blas, int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
              int64_t c_stride) {
  if constexpr (std::is_floating_point_v<T>) {
    blas.gemm(m, n, k, a, b, c, c_stride);
  } else {
    for (int64_t i = 0; i < m; ++i, c += c_stride) {
      std::fill_n(c, n, T{0});
      for (int64_t p = 0; p < k; ++p) {
        for (int64_t j = 0; j < n; ++j) c[j] += a.data[i * a.stride + p] * b.data[p * b.stride + j];
      }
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
        tile_windows_(std::max(tile_elements / depth, std::min(fewest_windows, 16 * tile_elements / depth + 1))),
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

  /// Calls work(item, patches, blas) for `items` items of about `windows_in_item` windows, several to a task if small.
  template <class Work>
  void for_each_item(int64_t items, int64_t windows_in_item, const Work& work) const {
    const int64_t items_in_task = divide_up(task_products / depth / filters + 1, windows_in_item);
    parallel_for(divide_up(items, items_in_task), [&](int64_t task) {
      detail::Buffer patches(patch_bytes());
      const Blas blas;
      const int64_t last = std::min((task + 1) * items_in_task, items);
      for (int64_t item = task * items_in_task; item < last; ++item) work(item, patches.as<T>(), blas);
    });
  }

  void convolve(const ConvBuffers<T>& buffers) const {
    for_each_item(batch * groups * tiles_.count(), tiles_.largest(), [&](int64_t item, T* patches, const Blas& blas) {
      const int64_t unit = item / tiles_.count();
      const Box tile = tiles_[item % tiles_.count()];
      mover_.extract({channels, tile, volume(tile)}, buffers.image + unit * unit_pixels_, patches);
      multiply<T>(blas, filters, volume(tile), depth, {weight_of(buffers, unit), depth}, {patches, volume(tile)},
                  buffers.result + unit * unit_results_ + start_of(tile, all_windows), volume(all_windows));
    });
  }

  /// An item owns a band of the image, and repeats the products of the windows that it shares with the next.
  void differentiate_image(const ConvBuffers<T>& buffers) const {
    const int axis = 3 - windows.rank;
    const WindowAxis& along = windows.axes[axis];
    const int64_t wanted = std::min(divide_up(gradient_tasks, batch * groups), tiles_.count());
    const int64_t slices =
        std::max(divide_up(along.size, wanted), std::min((along.window - 1) * along.dilation, along.size) * 8);
    const BoxCutter bands(all_pixels, std::min(slices, along.size) * (volume(all_pixels) / along.size), axis);
    for_each_item(batch * groups * bands.count(), divide_up(volume(all_windows), bands.count()),
                  [&](int64_t item, T* patches, const Blas& blas) {
                    const int64_t unit = item / bands.count();
                    const Box band = bands[item % bands.count()];
                    T* gradient = buffers.image_gradient + unit * unit_pixels_;
                    for (int64_t channel = 0; channel < channels; ++channel) {
                      std::fill_n(gradient + channel * volume(all_pixels) + start_of(band, all_pixels), volume(band),
                                  T{0});
                    }
                    Box touching = all_windows;
                    touching[axis] = windows_touching(windows, band)[axis];
                    const BoxCutter tiles(touching, tile_windows_);
                    for (int64_t i = 0; i < tiles.count(); ++i) {
                      const Box tile = tiles[i];
                      blas.gemm<T>(depth, volume(tile), filters, {weight_of(buffers, unit), depth, true},
                                   cotangent_of(buffers, unit, tile), patches, volume(tile));
                      mover_.fold({channels, tile, volume(tile)}, band, patches, gradient);
                    }
                  });
  }

  /// The tiles of a group are cut into parts, each with a private sum.
  void differentiate_weight(const ConvBuffers<T>& buffers) const {
    const int64_t size = groups * filters * depth;
    const int64_t tiles = batch * tiles_.count();
    const int64_t tiles_in_part = std::max(divide_up(tiles, divide_up(gradient_tasks, groups)),
                                           task_products / depth / filters / tiles_.largest());
    const int64_t parts = divide_up(tiles, tiles_in_part);
    detail::Buffer sums(parts * size * int64_t{sizeof(T)});
    for_each_item(parts * groups, tiles_in_part * tiles_.largest(), [&](int64_t item, T* patches, const Blas& blas) {
      const int64_t first = item / groups * tiles_in_part;
      for (int64_t i = first; i < std::min(first + tiles_in_part, tiles); ++i) {
        const int64_t unit = i / tiles_.count() * groups + item % groups;
        const Box tile = tiles_[i % tiles_.count()];
        mover_.extract({channels, tile, volume(tile)}, buffers.image + unit * unit_pixels_, patches);
        blas.gemm<T>(filters, depth, volume(tile), cotangent_of(buffers, unit, tile), {patches, volume(tile), true},
                     sums.as<T>() + item * filters * depth, depth, i > first);
      }
    });
    sum_parts(sums.as<T>(), parts, size, buffers.weight_gradient);
  }

  PatchMover mover_;
  int64_t tile_windows_;
  BoxCutter tiles_;
  int64_t unit_pixels_, unit_results_;
};

template <class T>
plan::Launch prepare_tiled(const ConvProblem& problem, const std::vector<int>& wrt) {
  return [kernel = TiledConv<T>(problem), wrt](const plan::Bindings& bindings) { kernel.run({bindings, wrt}); };
}

}  // namespace

plan::Launch prepare_conv(const plan::NativeRequest& request) {
  const ConvProblem problem(request);
  if (suits_conv_across_batch(problem)) return prepare_conv_across_batch(problem, request.wrt);
  if (problem.dtype == DType::f32) return prepare_tiled<float>(problem, request.wrt);
  if (problem.dtype == DType::f64) return prepare_tiled<double>(problem, request.wrt);
  return prepare_tiled<std::uint64_t>(problem, request.wrt);
}

}  // namespace weft::cpu

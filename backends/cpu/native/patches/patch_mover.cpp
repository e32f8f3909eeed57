#include "backends/cpu/native/patches/patch_mover.hpp"

#include <algorithm>
#include <cstring>

namespace weft::cpu {

using std::int64_t;

/// The same elements, as they lie in the image and in the patches.
struct PatchMover::Block {
  BlockShape shape;
  int64_t image_offset, patch_offset;
  BlockStrides image_strides, patch_strides;
};

namespace {

/// Runs `move`, except that a block of floats that is dense along its planes on one side and along its rows'
/// elements on the other is copied as transposes. Those are the blocks of patches that lie side by side.
void copy_block(MoveBlock move, int64_t element_bytes, const BlockShape& shape, const std::byte* from,
                const BlockStrides& from_strides, std::byte* to, const BlockStrides& to_strides) {
  const bool gathers = from_strides.plane == 1 && to_strides.element == 1;
  const bool scatters = from_strides.element == 1 && to_strides.plane == 1;
  if (element_bytes != 4 || shape.planes < 4 || gathers == scatters)
    return move(shape, from, from_strides, to, to_strides);
  const auto transpose = block_loops().transpose_f32;
  for (int64_t row = 0; row < shape.rows; ++row) {
    const float* source = reinterpret_cast<const float*>(from) + row * from_strides.row;
    float* target = reinterpret_cast<float*>(to) + row * to_strides.row;
    if (gathers) {
      // Each call reads one short row from every band of windows, which no CPU foresees. The next reads the rows after.
      for (int64_t i = 0; i < shape.count; ++i)
        __builtin_prefetch(source + (shape.count + i) * from_strides.element, 0, 2);
      transpose(shape.count, shape.planes, source, from_strides.element, target, to_strides.plane);
    } else {
      transpose(shape.planes, shape.count, source, from_strides.plane, target, to_strides.element);
    }
  }
}

}  // namespace

PatchMover::PatchMover(const Windows& windows, DType dtype, Layout layout, int64_t channels)
    : windows_(windows),
      layout_(layout),
      channels_(layout == Layout::channels_last ? channels : 1),
      element_bytes_(detail::size_of(dtype)) {
  for (const WindowAxis& axis : windows.axes) {
    reaches_padding_ |= axis.before > 0 || axis.position(axis.count - 1, axis.window - 1) >= axis.size;
    windows_overlap_ |= axis.count > 1 && (axis.window - 1) * axis.dilation >= axis.stride;
  }
  const BlockLoops& loops = block_loops();
  copy_ = element_bytes_ == 1 ? loops.copy_1_byte : element_bytes_ == 4 ? loops.copy_4_bytes : loops.copy_8_bytes;
  add_ = !detail::is_floating(dtype) ? loops.add_i64 : detail::visit_floating(dtype, [&]<class T>(T) {
    return std::is_same_v<T, float> ? loops.add_f32 : loops.add_f64;
  });
}

/// Finishes a block that covers one row of the window (its offsets are at x = 0 and its `rows` run along y).
template <class Visit>
void PatchMover::for_each_block_of_row(Block block, const PatchTile& tile, Interval pixels, const Visit& visit) const {
  const WindowAxis& axis = windows_.axes[2];
  const bool is_last = layout_ == Layout::channels_last;
  const int64_t window_stride = is_last ? windows_.total(&WindowAxis::window) * channels_ : 1;
  const int64_t element_stride = is_last ? channels_ : tile.row_stride;
  const int64_t image_plane = windows_.total(&WindowAxis::size);
  const int64_t patch_plane = windows_.total(&WindowAxis::window) * tile.row_stride;

  // Elements [k, k + elements) of the windows `xs`.
  const auto emit = [&](Interval xs, int64_t k, int64_t elements) {
    if (length(xs) <= 0) return;
    Block part = block;
    part.image_offset += axis.position(xs.first, k) * channels_;
    part.patch_offset += (xs.first - tile.windows[2].first) * window_stride + k * element_stride;
    if (is_last) {
      part.shape = {block.shape.rows, length(xs), elements * channels_};
      part.image_strides = {block.image_strides.row, axis.stride * channels_, 1};
      part.patch_strides = {block.patch_strides.row, window_stride, 1};
      return visit(part);
    }
    const bool by_planes = elements == 1;
    part.shape = {by_planes ? tile.planes : elements, block.shape.rows, length(xs)};
    part.image_strides = {by_planes ? image_plane : 1, block.image_strides.row, axis.stride};
    part.patch_strides = {by_planes ? patch_plane : element_stride, block.patch_strides.row, 1};
    for (int64_t plane = 0; plane < (by_planes ? 1 : tile.planes); ++plane) {
      visit(part);
      part.image_offset += image_plane;
      part.patch_offset += patch_plane;
    }
  };

  // Windows that lie wholly in `pixels` move all their elements at once where that gives longer runs or transposes.
  Interval whole = {tile.windows[2].last, tile.windows[2].last};
  if (axis.dilation == 1 && (is_last || (axis.stride > 1 && axis.window >= 4))) {
    whole = windows_reading(axis, axis.window - 1, pixels, windows_reading(axis, 0, pixels, tile.windows[2]));
    emit(whole, 0, axis.window);
    if (length(whole) == length(tile.windows[2])) return;
  }
  for (int64_t k = 0; k < axis.window; ++k) {
    const Interval xs = windows_reading(axis, k, pixels, tile.windows[2]);
    emit({xs.first, std::min(xs.last, whole.first)}, k, 1);
    emit({std::max(xs.first, whole.last), xs.last}, k, 1);
  }
}

template <class Visit>
void PatchMover::for_each_block(const PatchTile& tile, const Box& pixels, const Visit& visit) const {
  const auto& [depth, height, width] = windows_.axes;
  const bool is_last = layout_ == Layout::channels_last;
  const int64_t window_stride = is_last ? windows_.total(&WindowAxis::window) * channels_ : 1;
  const int64_t element_stride = is_last ? channels_ : tile.row_stride;
  const int64_t image_row = width.size * channels_;
  const int64_t patch_row = length(tile.windows[2]) * window_stride;
  for (int64_t kz = 0; kz < depth.window; ++kz) {
    const Interval zs = windows_reading(depth, kz, pixels[0], tile.windows[0]);
    for (int64_t ky = 0; ky < height.window; ++ky) {
      const Interval ys = windows_reading(height, ky, pixels[1], tile.windows[1]);
      if (length(ys) == 0) continue;
      for (int64_t z = zs.first; z < zs.last; ++z) {
        const int64_t first_row =
            (z - tile.windows[0].first) * length(tile.windows[1]) + ys.first - tile.windows[1].first;
        const Block block = {{1, length(ys), 0},
                             (depth.position(z, kz) * height.size + height.position(ys.first, ky)) * image_row,
                             first_row * patch_row + (kz * height.window + ky) * width.window * element_stride,
                             {0, length(ys) > 1 ? height.stride * image_row : 0, 0},
                             {0, patch_row, 0}};
        for_each_block_of_row(block, tile, pixels[2], visit);
      }
    }
  }
}

void PatchMover::extract(const PatchTile& tile, const void* image, void* patches) const {
  const auto* from = static_cast<const std::byte*>(image);
  auto* to = static_cast<std::byte*>(patches);
  if (reaches_padding_) {
    const int64_t rows = tile.planes * windows_.total(&WindowAxis::window) * channels_;
    const int64_t row_bytes = volume(tile.windows) * element_bytes_;
    if (layout_ == Layout::channels_last || tile.row_stride == volume(tile.windows)) {
      std::memset(to, 0, rows * row_bytes);
    } else {
      for (int64_t row = 0; row < rows; ++row) std::memset(to + row * tile.row_stride * element_bytes_, 0, row_bytes);
    }
  }
  for_each_block(tile, whole_box(windows_, &WindowAxis::size), [&](const Block& block) {
    copy_block(copy_, element_bytes_, block.shape, from + block.image_offset * element_bytes_, block.image_strides,
               to + block.patch_offset * element_bytes_, block.patch_strides);
  });
}

void PatchMover::fold(const PatchTile& tile, const Box& pixels, const void* patches, void* image) const {
  for_each_block(tile, pixels, [&](const Block& block) {
    const auto* from = static_cast<const std::byte*>(patches) + block.patch_offset * element_bytes_;
    auto* to = static_cast<std::byte*>(image) + block.image_offset * element_bytes_;
    if (windows_overlap_) return add_(block.shape, from, block.patch_strides, to, block.image_strides);
    copy_block(copy_, element_bytes_, block.shape, from, block.patch_strides, to, block.image_strides);
  });
}

}  // namespace weft::cpu

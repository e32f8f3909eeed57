// Lesson 3. grid_sample, written from public ops alone. Nothing here mentions a gradient, and it has all of them.
// 3_composite_sampler.cpp checks it, compares it with the fused kernel, and prints its plan.
#pragma once

#include <weft/weft.hpp>

namespace lesson {

/// Bilinear sampling of image [N, C, H, W] at grid [N, rows, columns, 2], which lists finite (x, y) from -1 to 1.
/// The padding is zeros, border or reflection. The result is [N, C, rows, columns].
inline weft::Tensor bilinear_sample(const weft::Tensor& image, const weft::Tensor& grid, weft::Padding padding,
                                    bool align_corners = false) {
  using namespace weft;
  if (padding == Padding::circular) throw Error("bilinear_sample: expected zeros, border or reflection, got circular");
  if (image.rank() != 4 || grid.rank() != 4 || grid.size(0) != image.size(0) || grid.size(3) != 2) {
    throw Error("bilinear_sample: expected an image [N, C, H, W] and a grid [N, rows, columns, 2]");
  }
  const std::int64_t batch = image.size(0), channels = image.size(1), height = image.size(2), width = image.size(3);

  // 1. Where each sample lies along one axis, in pixels from the first pixel's centre. As [N, 1, samples], this
  //    broadcasts over the channels, and so is computed once for all of them.
  const auto position = [&](int component, std::int64_t size) {
    const Tensor coordinate = reshape(slice(grid, -1, component, component + 1), {batch, 1, -1});
    // -1 and 1 are the outermost pixels' centres, or else their outer edges.
    const double start = align_corners ? 0 : -0.5;
    const auto span = static_cast<double>(align_corners ? size - 1 : size);
    Tensor distance = (coordinate + 1) * (span / 2);

    // 2. Padding. Mirrors at both ends repeat the image every two spans, the second of them backwards.
    if (padding == Padding::reflection && span > 0) {
      const Tensor phase = distance - floor(distance / (2 * span)) * (2 * span);
      distance = span - abs(phase - span);
    }
    Tensor p = distance + start;
    if (padding == Padding::zeros) return p;
    // A sample that is held at the edge has no slope. clamp alone would leave it one on the edge itself.
    return where((p > 0) & (p < size - 1), p, detach(clamp(p, 0, size - 1)));
  };
  const Tensor x = position(0, width), y = position(1, height);

  // 3. The four pixels around a sample, and how far it lies towards the right and the lower ones. floor has no
  //    gradient, so the grid's comes through these two fractions alone.
  const Tensor left = floor(x), top = floor(y);
  const Tensor across = x - left, down = y - top;

  // 4. Reading one of the four. Clamping makes its index safe, and the mask then turns what lay outside into zeros.
  //    gather's gradient adds to the pixels that were read, and that is the image's.
  const Tensor pixels = flatten(image, 2);
  const auto pixel = [&](const Tensor& column, const Tensor& row) {
    const Tensor safe_column = clamp(column, 0, width - 1), safe_row = clamp(row, 0, height - 1);
    const Tensor index = cast(safe_row, DType::i64) * width + cast(safe_column, DType::i64);
    const Tensor value = gather(pixels, 2, expand(index, {batch, channels, -1}));
    return mask_fill(value, not_equal(column, safe_column) | not_equal(row, safe_row), 0);
  };

  // 5. Blend along x, and then along y.
  const auto blend = [](const Tensor& a, const Tensor& b, const Tensor& t) { return a * (1 - t) + b * t; };
  const Tensor right = left + 1, bottom = top + 1;
  const Tensor upper = blend(pixel(left, top), pixel(right, top), across);
  const Tensor lower = blend(pixel(left, bottom), pixel(right, bottom), across);
  return reshape(blend(upper, lower, down), {batch, channels, grid.size(1), grid.size(2)});
}

}  // namespace lesson

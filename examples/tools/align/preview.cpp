#include "align/preview.hpp"

#include <algorithm>
#include <cmath>

#include <weft/weft.hpp>

#include "support/montage.hpp"

namespace align {

using namespace weft;

namespace {

// Grey, with square pixels, at most `side` pixels a side.
Tensor shrunk(const Scan& scan, std::int64_t side) {
  Tensor picture = scan.has_alpha ? slice(scan.data, 1, 0, -1) : scan.data;
  if (scan.grid.dims() == 3) picture = flip(select(picture, 2, picture.size(2) / 2), 2);
  picture = mean(where(is_finite(picture), picture, 0), 1, true);
  const double width = scan.grid.along(0) * scan.grid.to_world().stretch(0);
  const double height = scan.grid.along(1) * scan.grid.to_world().stretch(1);
  const auto pixels = [&](double length) { return std::llround(std::ceil(side * length / std::max(width, height))); };
  return resize(picture, {pixels(height), pixels(width)}, {.antialias = true});
}

Tensor thumbnail(const Scan& scan, std::int64_t side) {
  const Tensor picture = shrunk(scan, side);
  return (picture - min(picture)) / (max(picture) - min(picture) + 1e-20);
}

}  // namespace

Tensor preview(const Scan& fixed, const Scan& moving, const Transform& transform, std::int64_t side) {
  const Tensor target = thumbnail(fixed, side);
  const auto overlay = [&](const Transform& applied) {
    const Scan field_of_view{ones(with_channels(1, moving.grid.size)), moving.grid};
    const Tensor is_covered = shrunk(warp(field_of_view, applied), side) > 0.9;
    const Tensor moved = thumbnail(warp(moving, applied), side);
    const Tensor gain = sum(target * is_covered) / (sum(moved * is_covered) + 1e-6);
    return where(is_covered, concat({target, minimum(gain * moved, 1), target}, 1), 0.3 * target);
  };
  using example::captioned;
  return example::montage(
      {captioned(target, "fixed"), captioned(thumbnail(moving, side), "moving"),
       captioned(overlay({fixed.grid, Matrix()}), "overlay before"), captioned(overlay(transform), "overlay after")},
      4);
}

}  // namespace align

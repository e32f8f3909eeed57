// What an alignment finds, and its file. docs/align.md describes the format.
#pragma once

#include <filesystem>
#include <optional>

#include <weft/sampling.hpp>

#include "align/scan.hpp"

namespace align {

/// Pixel p of the fixed scan shows the moving scan's world point matrix(fixed.to_world(p)) + displacement(p).
struct Transform {
  Grid fixed;
  Matrix matrix;
  /// [1, D, *any size] over the fixed scan's field of view, in world units, x first.
  std::optional<weft::Tensor> displacement = {};
  /// The grid of the inverse. Files of release 0.1 do not have it.
  std::optional<Grid> moving = {};
};

/// Maps a field of vectors [1, D, *size] by the matrix, without its shift.
weft::Tensor map_vectors(const Matrix& matrix, const weft::Tensor& vectors);
/// The position of every pixel of `size` under the matrix, as a field [1, D, *size].
weft::Tensor positions(const Matrix& matrix, const weft::Shape& size);
/// Samples at the pixel positions that theta [N, D + 1, D + 1] gives. Stores no grid if it `is_affine`.
weft::Tensor sample(const weft::Tensor& image, const weft::Tensor& theta, bool is_affine, const weft::Shape& size,
                    weft::SampleOptions options);

/// `moving` on the fixed scan's grid, with 0 where it has no data.
Scan warp(const Scan& moving, const Transform& transform, weft::Mode mode = weft::Mode::linear,
          weft::Impl impl = weft::Impl::automatic);
/// From the fixed scan's world to the moving scan's, and back.
std::vector<Point> mapped(const Transform& transform, const std::vector<Point>& points);
std::vector<Point> unmapped(const Transform& transform, const std::vector<Point>& points);
/// For a transform that has the moving scan's grid.
Transform inverted(const Transform& transform);

/// The least and the greatest factor by which the map changes a length at the grid's centre.
std::pair<double, double> stretches_of(const Matrix& matrix, const Grid& grid);
/// Whether those differ more than they do between two scans of one thing.
bool is_distorted(const Matrix& matrix, const Grid& grid);
/// How many pixels of the fixed scan the displacement turns inside out.
std::int64_t count_folded(const Transform& transform);

void save_transform(const std::filesystem::path& path, const Transform& transform);
Transform load_transform(const std::filesystem::path& path);

}  // namespace align

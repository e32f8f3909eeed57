#pragma once

#include <optional>
#include <vector>

#include "align/scan.hpp"

namespace align {

/// A scan at one resolution, grey and slightly blurred.
struct Level {
  weft::Tensor image;  ///< [1, 1, *grid.size], from 0 to 1 but for a few pixels.
  weft::Tensor valid;  ///< 0 where the image is transparent or masked, or its border was blurred in, else 1.
  Grid grid;
  weft::Tensor sharp;  ///< The image without its blur.

  /// Between two contrasts, blur makes mixtures of tissues that do not correspond, and so moves edges.
  Level unblurred() const { return {sharp, valid, grid, sharp}; }
};

class Pyramid {
 public:
  /// Throws if the scan is too small or of one colour; `role` names it.
  Pyramid(const Scan& scan, const char* role);

  const Grid& grid() const { return grid_; }
  /// The grid whose pixels are about `spacing` world units apart, on the axes where the scan's own are closer.
  Grid grid_at(double spacing) const;
  Level at(double spacing) const { return on(grid_at(spacing)); }
  Level on(const Grid& grid) const;

 private:
  weft::Tensor grey_;
  std::optional<weft::Tensor> alpha_, mask_;
  Grid grid_;
};

struct LevelPair {
  Level fixed, moving;
};

/// The levels whose pixels are `spacing` apart in the fixed scan's world, or as close as both scans have. Under `pose`
/// they resolve the same detail in every direction: if one were sharper, its edges would seem to lie elsewhere.
LevelPair levels_at(const Pyramid& fixed, const Pyramid& moving, const Matrix& pose, double spacing);
/// The levels to work on, coarse to fine.
std::vector<LevelPair> plan_levels(const Pyramid& fixed, const Pyramid& moving, const Matrix& pose, double max_pixels);
/// The share of one field of view that the matrix takes into the other.
double share_inside(const Matrix& matrix, const Grid& from, const Grid& to);
/// The share of the smaller field of view that the other covers.
double overlap_under(const Matrix& pose, const Grid& fixed, const Grid& moving);

/// Matrices between worlds, as matrices between pixels, and back.
Matrix in_pixels(const Matrix& matrix, const Grid& from, const Grid& to);
Matrix in_world(const Matrix& matrix, const Grid& from, const Grid& to);

}  // namespace align

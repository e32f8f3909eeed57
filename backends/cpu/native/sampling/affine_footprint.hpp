// An affine warp has one footprint for all its samples. So antialiasing it is a weighted sum of a few affine warps of
// the pyramid's levels. ops/sampling/antialias.cpp defines the result.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "ops/sampling/antialias.hpp"

namespace weft::cpu::sample {

/// A number, and its derivative for each entry of theta.
struct Dual {
  double value = 0;
  std::array<double, 12> slopes = {};
};

struct LevelWarp {
  static constexpr int plain = -1;

  int level;  ///< Or `plain`, for the sampler without antialias.
  Dual weight;
  std::vector<Dual> theta;  ///< From the result's pixels to the level's, unless it is plain.
};

/// `sizes` has the spatial shape of each level.
std::vector<LevelWarp> level_warps(const detail::Antialias& filter, std::span<const Shape> sizes,
                                   std::span<const double> theta);

}  // namespace weft::cpu::sample

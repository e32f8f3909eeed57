// Registration in three stages: a search for the rough pose, a fit of the matrix, and a fit of a deformation.
#pragma once

#include "align/descent.hpp"
#include "align/pyramid.hpp"
#include "align/transform.hpp"

namespace align {

enum class Model { affine, homography, deformable };
enum class Metric { mse, ncc };

struct Options {
  Model model = Model::affine;
  Metric metric = Metric::ncc;
  weft::Impl impl = weft::Impl::automatic;  ///< Of the sampler.
  int steps = 50;                           ///< At each level.
  double smoothness = 1;
  std::int64_t max_pixels = 1 << 20;  ///< Finer levels are left out.
  bool search = true;
};

struct Alignment {
  Transform transform;
  double similarity = 0;    ///< The mean local NCC at the last level: 1 for equal scans.
  StepCost step_cost = {};  ///< At the last level.
};

Alignment align_scans(const Scan& fixed, const Scan& moving, const Options& options = {});

/// The best of many turns, shifts and scales, from the fixed scan's world to the moving scan's.
Matrix search_pose(const Pyramid& fixed, const Pyramid& moving, const Options& options);

}  // namespace align

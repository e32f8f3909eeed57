// Registration in three stages: a search for the rough pose, a fit of the matrix, and a fit of a deformation.
#pragma once

#include <string>

#include "align/agreement.hpp"
#include "align/descent.hpp"
#include "align/pyramid.hpp"
#include "align/transform.hpp"

namespace align {

struct Alignment {
  Transform transform;
  Model model = Model::affine;  ///< Those that were used: never automatic.
  Metric metric = Metric::ncc;
  double similarity = 0;  ///< The mean local NCC at the last level, whatever the metric: 1 for equal scans.
  /// Of the matrix: how much of the way from the similarity a few pixels off up to 1 its own similarity is.
  double distinctness = 0;
  Agreement agreement = {};                ///< Of the matrix.
  double overlap = 0;                      ///< The share of the smaller scan that the other covers.
  StepCost step_cost = {};                 ///< At the last level.
  std::vector<std::string> warnings = {};  ///< Why it is implausible, if it is.
};

Alignment align_scans(const Scan& fixed, const Scan& moving, const Options& options = {});

}  // namespace align

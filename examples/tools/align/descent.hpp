// Gradient descent in units of pixels, as the search and the fits share it.
#pragma once

#include <functional>
#include <vector>

#include <weft/weft.hpp>

#include "align/options.hpp"
#include "align/scan.hpp"
#include "support/progress.hpp"

namespace align {

struct Pace {
  int steps;
  double first_rate, last_rate;  ///< Adam moves each number by about this much a step.
};

/// What one step took, on average.
struct StepCost {
  double milliseconds = 0, kernels = 0, native_kernels = 0;
};

StepCost descend(const weft::Parameter& parameter, const std::function<weft::Tensor()>& loss, const Pace& pace,
                 example::Progress* progress = nullptr);

/// A batch of matrices between pixels, with a correction to learn. A change of 1 in any of its numbers moves the
/// pixels under `weights` by about one pixel, and the numbers hardly interact, so one learning rate suits them all.
class LearnedMatrices {
 public:
  /// The matrices start from the pixels of `grid`, and the correction is of that model in its world.
  LearnedMatrices(const std::vector<Matrix>& start, const weft::Tensor& weights, const Grid& grid, Model model);

  weft::Tensor theta() const;  ///< [N, D + 1, D + 1]
  /// The same in f64, so that a turn stays exactly one.
  std::vector<Matrix> matrices() const;
  weft::Parameter correction;

 private:
  weft::Tensor corrected(const weft::Tensor& start, const weft::Tensor& before, const weft::Tensor& after) const;

  Model model_;
  /// theta is start + before correction after; or before pose(correction) after, if the model keeps angles.
  std::vector<Matrix> start_, before_;
  Matrix after_;
  weft::Tensors single_;           ///< Those three in f32.
  double pixel_ = 1, radius_ = 1;  ///< In the world.
};

}  // namespace align

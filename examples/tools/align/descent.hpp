// Gradient descent in units of pixels, as the search and the fits share it.
#pragma once

#include <functional>
#include <vector>

#include <weft/weft.hpp>

#include "align/matrix.hpp"
#include "support/progress.hpp"

namespace align {

struct Schedule {
  int steps;
  double first_rate, last_rate;  ///< Adam moves each number by about this much a step.
};

/// What one step took, on average.
struct StepCost {
  double milliseconds = 0, kernels = 0, native_kernels = 0;
};

StepCost descend(const weft::Parameter& parameter, const std::function<weft::Tensor()>& loss, const Schedule& schedule,
                 example::Progress* progress = nullptr);

/// A batch of matrices between pixels, with a correction to learn. A change of 1 in any of its numbers moves the
/// pixels under `weights` by about one pixel, and the numbers hardly interact, so one learning rate suits them all.
class LearnedMatrices {
 public:
  LearnedMatrices(const std::vector<Matrix>& start, const weft::Tensor& weights, bool is_affine);

  weft::Tensor theta() const;  ///< [N, D + 1, D + 1]
  weft::Parameter correction;

 private:
  weft::Tensor start_, lever_, whitening_;
};

}  // namespace align

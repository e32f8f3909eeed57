#include "align/descent.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "align/transform.hpp"

namespace align {

using namespace weft;

StepCost descend(const Parameter& parameter, const std::function<Tensor()>& loss, const Schedule& schedule,
                 example::Progress* progress) {
  // Short memories: within a few dozen steps the gradient shrinks by orders of magnitude.
  Adam adam({parameter}, {.beta1 = 0.7, .beta2 = 0.9, .epsilon = 1e-12});
  const Stats before = stats();
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < schedule.steps; ++step) {
    const double done = static_cast<double>(step) / schedule.steps;
    adam.set_learning_rate(schedule.first_rate * std::pow(schedule.last_rate / schedule.first_rate, done * done));
    adam.step(loss());
    if (progress != nullptr) progress->advance();
  }
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  const double steps = schedule.steps;
  return {elapsed.count() / steps, (stats().kernels - before.kernels) / steps,
          (stats().native_kernels - before.native_kernels) / steps};
}

LearnedMatrices::LearnedMatrices(const std::vector<Matrix>& start, const Tensor& weights, bool is_affine)
    : correction(zeros({start.size(), weights.rank() - (is_affine ? 2 : 1), weights.rank() - 1})) {
  const int dims = weights.rank() - 2;
  const Shape shape = weights.shape();
  const Tensor pixels = flatten(positions({}, std::vector(shape.begin() + 2, shape.end())), 2);
  const Tensor share = flatten(weights, 2) / sum(weights);
  const Tensor mean = sum(pixels * share, 2, true);
  const std::vector<double> moments =
      concat({mean, sum(square(pixels - mean) * share, 2, true)}, 2).to_vector<double>();

  Point centre{}, spread{1, 1, 1};
  for (int axis = 0; axis < dims; ++axis) {
    centre[axis] = moments[2 * axis];
    spread[axis] = std::sqrt(moments[2 * axis + 1] + 1);
  }
  Matrix perspective;
  perspective.at[3][3] = 0.5 / std::max({spread[0], spread[1], spread[2]});
  start_ = to_tensor(start, dims);
  lever_ = slice(matmul(start_, to_tensor({translation(centre) * perspective}, dims)), 2, 0, correction.shape()[1]);
  whitening_ = to_tensor({inverse(translation(centre) * scaling(spread))}, dims);
  eval({lever_});
}

Tensor LearnedMatrices::theta() const { return start_ + matmul(matmul(lever_, correction), whitening_); }

}  // namespace align

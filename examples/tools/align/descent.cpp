#include "align/descent.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "align/transform.hpp"

namespace align {

using namespace weft;

StepCost descend(const Parameter& parameter, const std::function<Tensor()>& loss, const Pace& pace,
                 example::Progress* progress) {
  // Short memories: within a few dozen steps the gradient shrinks by orders of magnitude.
  Adam adam({parameter}, {.beta1 = 0.7, .beta2 = 0.9, .epsilon = 1e-12});
  const Stats before = stats();
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < pace.steps; ++step) {
    const double done = static_cast<double>(step) / pace.steps;
    adam.set_learning_rate(pace.first_rate * std::pow(pace.last_rate / pace.first_rate, done * done));
    adam.step(loss());
    if (progress != nullptr) progress->advance();
  }
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  const double steps = pace.steps;
  return {elapsed.count() / steps, (stats().kernels - before.kernels) / steps,
          (stats().native_kernels - before.native_kernels) / steps};
}

namespace {

Shape correction_shape(std::size_t count, int dims, Model model) {
  if (!keeps_angles(model)) return {count, dims + (model == Model::homography ? 1 : 0), dims + 1};
  const int angles = dims == 2 ? 1 : 3;
  return {count, dims + (model == Model::translation ? 0 : angles) + (model == Model::similarity ? 1 : 0)};
}

}  // namespace

LearnedMatrices::LearnedMatrices(const std::vector<Matrix>& start, const Tensor& weights, const Grid& grid, Model model)
    : correction(zeros(correction_shape(start.size(), grid.dims(), model))), model_(model), start_(start) {
  const int dims = grid.dims();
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
  Matrix lever;
  if (keeps_angles(model)) {
    const Matrix world = grid.to_world();
    after_ = inverse(translation(world(centre))) * world;
    lever = inverse(after_);
    pixel_ = grid.finest();
    radius_ = std::hypot(spread[0] * world.stretch(0), spread[1] * world.stretch(1),
                         dims == 3 ? spread[2] * world.stretch(2) : 0);
  } else {
    after_ = inverse(translation(centre) * scaling(spread));
    Matrix perspective;
    perspective.at[3][3] = 0.5 / std::max({spread[0], spread[1], spread[2]});
    lever = translation(centre) * perspective;
  }
  for (const Matrix& matrix : start) before_.push_back(matrix * lever);
  single_ = {to_tensor(start_, dims), to_tensor(before_, dims), to_tensor({after_}, dims)};
}

Tensor LearnedMatrices::corrected(const Tensor& start, const Tensor& before, const Tensor& after) const {
  const Tensor numbers = cast(correction, start.dtype());
  if (!keeps_angles(model_)) return start + matmul(matmul(slice(before, 2, 0, numbers.size(1)), numbers), after);
  const std::int64_t count = start.size(0), dims = start.size(1) - 1, angles = dims == 2 ? 1 : 3;
  const Tensor turn = model_ == Model::translation ? zeros({count, angles})
                                                   : slice(numbers, 1, dims, dims + angles) * (pixel_ / radius_);
  const Tensor scale = model_ == Model::similarity ? exp(slice(numbers, 1, -1) * (pixel_ / radius_)) : ones({});
  const Tensor pose = similarity_matrix(turn, slice(numbers, 1, 0, dims) * pixel_, scale);
  return matmul(
      matmul(before,
             concat({pose, expand(slice(eye(dims + 1, dims + 1, pose.dtype()), 0, -1), {count, 1, dims + 1})}, 1)),
      after);
}

Tensor LearnedMatrices::theta() const { return corrected(single_[0], single_[1], single_[2]); }

std::vector<Matrix> LearnedMatrices::matrices() const {
  const int dims = static_cast<int>(single_[0].size(1)) - 1;
  eval({correction});
  const BackendScope on_host(Backend::cpu);
  return to_matrices(corrected(to_tensor(start_, dims, DType::f64), to_tensor(before_, dims, DType::f64),
                               to_tensor({after_}, dims, DType::f64)));
}

}  // namespace align

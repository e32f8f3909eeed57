#include <algorithm>
#include <cmath>

#include "align/fits.hpp"
#include "align/mismatch.hpp"
#include "align/probes.hpp"

namespace align {

using namespace weft;

namespace {

constexpr double fewest_points = 1 << 13, most_points = 1 << 16;

Pace pace_of(const Options& options) { return {options.steps, 0.1, 0.001}; }

/// Of the moving level on the fixed one's grid.
Tensor moved(const Tensor& image, const Tensor& theta, bool is_affine, const LevelPair& level, Padding padding,
             Impl impl) {
  return sample(image, theta, is_affine, level.fixed.grid.size, {.padding = padding, .impl = impl});
}

double fit_pixels(const LevelPair& level, const Options& options, Alignment& result, example::Progress* progress) {
  const auto& [fixed, moving] = level;
  const Matrix start = in_pixels(result.transform.matrix, fixed.grid, moving.grid);
  const bool is_affine = result.model != Model::homography && start.is_affine();
  const Mismatch mismatch(
      fixed, moved(moving.valid, to_tensor({start}, fixed.grid.dims()), is_affine, level, Padding::zeros, options.impl),
      result.metric);
  const LearnedMatrices learned({start}, mismatch.overlap(), fixed.grid, result.model);
  const auto loss = [&] {
    return mismatch(moved(moving.image, learned.theta(), is_affine, level, Padding::border, options.impl));
  };
  result.step_cost = descend(learned.correction, loss, pace_of(options), progress);
  result.transform.matrix = in_world(learned.matrices().front(), fixed.grid, moving.grid);
  return loss().item();
}

// The points come from the smaller scan, so that few are lost, and a slab's thick slices are not interpolated.
double fit_points(const LevelPair& level, const Options& options, Alignment& result, example::Progress* progress) {
  Matrix& matrix = result.transform.matrix;
  const bool is_reversed = level.moving.grid.width() < level.fixed.grid.width() * matrix.scale(level.fixed.grid.dims());
  const Level &from = is_reversed ? level.moving : level.fixed, &to = is_reversed ? level.fixed : level.moving;
  const double count = std::clamp(from.grid.pixel_count() / 4, fewest_points, most_points);
  const Probes probes(from.unblurred(), to.unblurred(), std::llround(count), count < most_points / 2 ? 32 : 64,
                      options.impl);
  const LearnedMatrices learned({in_pixels(is_reversed ? inverse(matrix) : matrix, from.grid, to.grid)}, from.valid,
                                from.grid, result.model);
  const auto loss = [&] { return -probes.information(learned.theta()); };
  result.step_cost = descend(learned.correction, loss, pace_of(options), progress);
  matrix = in_world(learned.matrices().front(), from.grid, to.grid);
  if (is_reversed) matrix = inverse(matrix);
  return loss().item();
}

/// The farthest that a map of the grid's world moves a point halfway to a corner, in its finest pixels.
double movement_of(const Matrix& change, const Grid& grid) {
  double farthest = 0;
  for (int corner = 0; corner < 8; ++corner) {
    Point pixel = grid.centre();
    for (int axis = 0; axis < 3; ++axis) pixel[axis] *= (corner >> axis & 1) != 0 ? 1.5 : 0.5;
    const Point from = grid.to_world()(pixel), to = change(from);
    farthest = std::max(farthest, std::hypot(to[0] - from[0], to[1] - from[1], to[2] - from[2]));
  }
  return farthest / grid.finest();
}

}  // namespace

double fit_matrix(const LevelPair& level, const Options& options, Alignment& result, example::Progress& progress) {
  // A descent travels only a few pixels. One that used them may not have arrived.
  constexpr int most_descents = 4;
  constexpr double arrived_pixels = 1;
  for (int descents = 1;; ++descents) {
    const Matrix before = result.transform.matrix;
    const double loss = (result.metric == Metric::mi ? fit_points : fit_pixels)(level, options, result,
                                                                                descents == 1 ? &progress : nullptr);
    if (!result.transform.matrix.is_invertible()) throw Error("the fit did not converge");
    if (descents == most_descents ||
        movement_of(inverse(before) * result.transform.matrix, level.fixed.grid) < arrived_pixels)
      return loss;
  }
}

Likeness likeness_under(const Matrix& matrix, const LevelPair& level, Impl impl) {
  const Tensor theta = to_tensor({in_pixels(matrix, level.fixed.grid, level.moving.grid)}, level.fixed.grid.dims());
  const Mismatch mismatch(
      level.fixed, moved(level.moving.valid, theta, matrix.is_affine(), level, Padding::zeros, impl), Metric::ncc);
  const Tensor warped = moved(level.moving.image, theta, matrix.is_affine(), level, Padding::border, impl);
  const Tensors both = {mismatch.similarity(warped), mismatch.signed_similarity(warped)};
  eval(both);
  return {both[0].item(), both[1].item()};
}

}  // namespace align

#include "align/align.hpp"

#include <algorithm>
#include <cmath>

namespace align {

using namespace weft;

namespace {

constexpr int ncc_window = 5;
constexpr double pixels_per_control_point = 3;

// How unlike the fixed level a warped moving level is, over the pixels that both have.
class Mismatch {
 public:
  // The overlap is taken once, from where the moving level lies now: a fit cannot gain by shrinking it.
  Mismatch(const Level& fixed, const Tensor& warped_valid, Metric metric)
      : overlap_(fixed.valid * (warped_valid > 0.99)), area_(sum(overlap_)), metric_(metric) {
    eval({overlap_, area_});
    if (area_.item() == 0) throw Error("the scans do not overlap");
    target_ = standardised(fixed.image);
    // In a flat window the correlation is that of noise, so it counts for less.
    const Tensor texture = relu(box_filter(square(target_), ncc_window) - square(box_filter(target_, ncc_window)));
    const Tensor weights = overlap_ * texture / (texture + 0.01);
    weights_ = weights / (sum(weights) + 1e-12);
    total_texture_ = sum(overlap_ * texture) + 1e-12;
    eval({target_, weights_, total_texture_});
  }

  // Relative to the local variance, the squared error is on the scale of 1 - NCC, so one stiffness suits both.
  Tensor operator()(const Tensor& warped) const {
    if (metric_ == Metric::mse) return sum(square(standardised(warped) - target_)) / total_texture_;
    return 1 - similarity(warped);
  }

  Tensor similarity(const Tensor& warped) const {
    return sum(weights_ * local_ncc(target_, standardised(warped), ncc_window));
  }

  const Tensor& overlap() const { return overlap_; }

 private:
  // Mean 0 and variance 1 on the overlap, 0 elsewhere.
  Tensor standardised(const Tensor& image) const {
    const Tensor centred = (image - sum(image * overlap_) / area_) * overlap_;
    return centred * (1 / sqrt(sum(square(centred)) / area_ + 1e-12));
  }

  Tensor overlap_, area_, target_, weights_, total_texture_;
  Metric metric_;
};

// Refines the matrix at one level.
void fit_matrix(const Level& fixed, const Level& moving, const Options& options, Alignment& result,
                example::Progress& progress) {
  const bool is_affine = options.model != Model::homography;
  const Shape& size = fixed.grid.size;
  const SampleOptions clamped{.padding = Padding::border, .impl = options.impl};
  const Matrix start = in_pixels(result.transform.matrix, fixed.grid, moving.grid);
  const Tensor theta = to_tensor({start}, fixed.grid.dims());
  const Mismatch mismatch(fixed, sample(moving.valid, theta, is_affine, size, {.impl = options.impl}), options.metric);

  const LearnedMatrices learned({start}, mismatch.overlap(), is_affine);
  const auto warped = [&] { return sample(moving.image, learned.theta(), is_affine, size, clamped); };
  result.step_cost =
      descend(learned.correction, [&] { return mismatch(warped()); }, {options.steps, 0.1, 0.001}, &progress);
  result.similarity = mismatch.similarity(warped()).item();
  result.transform.matrix = in_world(to_matrices(learned.theta()).front(), fixed.grid, moving.grid);
}

Shape control_points(const Grid& grid) {
  std::vector<std::int64_t> size;
  for (const std::int64_t pixels : grid.size)
    size.push_back(std::llround(std::ceil(pixels / pixels_per_control_point)));
  return size;
}

// Mostly the bending energy, which unlike the slope does not hold back a large, smooth deformation.
Tensor roughness(const Tensor& field) {
  Tensor total = 0.005 * smoothness(field);
  for (int axis = 2; axis < field.rank(); ++axis) total += 0.05 * smoothness(diff(field, axis));
  return total;
}

// Refines the deformation at one level. It is the flow along a smooth velocity field, which keeps it from folding.
void fit_deformation(const Level& fixed, const Level& moving, const Options& options, Tensor& velocity,
                     Alignment& result, example::Progress& progress) {
  const Shape& size = fixed.grid.size;
  const Grid controls = fixed.grid.resized(control_points(fixed.grid));
  const Matrix& matrix = result.transform.matrix;
  const Tensor start = resize_flow(velocity, controls.size);
  const Tensor straight = positions(in_pixels(matrix, fixed.grid, moving.grid), size) - positions({}, size);
  eval({start, straight});

  const Matrix to_moving = in_pixels(matrix, controls, moving.grid);
  const auto deformed = [&](const Tensor& image, const Tensor& field, Padding padding) {
    const Tensor bend = resize(map_vectors(to_moving, integrate_velocity(field, 5)), size, {.impl = options.impl});
    return flow_sample(image, straight + bend, {.padding = padding, .impl = options.impl});
  };
  const Mismatch mismatch(fixed, deformed(moving.valid, start, Padding::zeros), options.metric);

  const Parameter correction(zeros(start.shape()));
  const auto corrected = [&] { return start + gaussian_blur(correction, 1.0, Padding::border); };
  const auto loss = [&] {
    const Tensor field = corrected();
    return mismatch(deformed(moving.image, field, Padding::border)) + options.smoothness * roughness(field);
  };
  result.step_cost = descend(correction, loss, {options.steps, 0.1, 0.01}, &progress);
  velocity = detach(corrected());
  result.similarity = mismatch.similarity(deformed(moving.image, velocity, Padding::border)).item();
  result.transform.displacement = map_vectors(matrix * controls.to_world(), integrate_velocity(velocity, 5));
}

}  // namespace

Alignment align_scans(const Scan& fixed_scan, const Scan& moving_scan, const Options& options) {
  const int dims = fixed_scan.grid.dims();
  if (moving_scan.grid.dims() != dims) throw Error("expected two pictures or two volumes, got one of each");
  const Pyramid fixed(fixed_scan, "FIXED"), moving(moving_scan, "MOVING");
  Alignment result{{fixed.grid(), options.search ? search_pose(fixed, moving, options) : Matrix()}};

  Matrix& matrix = result.transform.matrix;
  const std::vector<GridPair> levels = plan_levels(fixed, moving, matrix, static_cast<double>(options.max_pixels));
  const std::int64_t steps = std::ssize(levels) * options.steps;
  {
    example::Progress progress("fitting the matrix", steps);
    for (const GridPair& grids : levels)
      fit_matrix(fixed.on(grids.fixed), moving.on(grids.moving), options, result, progress);
  }
  if (!matrix.is_invertible()) throw Error("the fit did not converge");
  if (options.model == Model::deformable) {
    example::Progress progress("fitting the deformation", steps);
    Tensor velocity = zeros(with_channels(dims, control_points(levels.front().fixed)));
    for (const GridPair& grids : levels) {
      fit_deformation(fixed.on(grids.fixed), moving.on(grids.moving), options, velocity, result, progress);
    }
  }
  // A homography is only defined up to a factor; by custom its last entry is 1.
  const double last = matrix.at[3][3];
  for (auto& row : matrix.at) {
    for (double& entry : row) entry /= last;
  }
  return result;
}

}  // namespace align

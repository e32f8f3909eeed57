#include <cmath>

#include "align/fits.hpp"
#include "align/mismatch.hpp"

namespace align {

using namespace weft;

namespace {

constexpr double pixels_per_control_point = 3;
/// Local correlation also serves between contrasts, but has false peaks there, which a stiffer field does not follow.
constexpr double one_contrast_share = 0.97, stiffness_between_contrasts = 8;
/// If even the deformed scans are little alike, as two sections of one tissue are, most of the peaks were false. The
/// fit is then made again, stiffer by the fourth power of what it fell short by.
constexpr double good_similarity = 0.55, least_stiffening = 2;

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

void fit_velocity(const Level& fixed, const Level& moving, const Options& options, Tensor& velocity, Alignment& result,
                  example::Progress& progress) {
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

void fit_levels(const std::vector<LevelPair>& levels, bool is_one_contrast, const Options& options, Alignment& result) {
  example::Progress progress("fitting the deformation", std::ssize(levels) * options.steps);
  const Grid& coarsest = levels.front().fixed.grid;
  Tensor velocity = zeros(with_channels(coarsest.dims(), control_points(coarsest)));
  for (const auto& [fixed, moving] : levels)
    fit_velocity(is_one_contrast ? fixed : fixed.unblurred(), is_one_contrast ? moving : moving.unblurred(), options,
                 velocity, result, progress);
}

}  // namespace

void fit_deformation(const std::vector<LevelPair>& levels, Options options, Alignment& result) {
  const Likeness before = likeness_under(result.transform.matrix, levels.back(), options.impl);
  const bool is_one_contrast =
      options.metric != Metric::mi && std::abs(before.signed_similarity) > one_contrast_share * before.similarity;
  if (options.metric == Metric::automatic) options.metric = Metric::ncc;
  if (!is_one_contrast && options.metric == Metric::ncc) options.smoothness *= stiffness_between_contrasts;
  result.model = Model::deformable;
  result.metric = options.metric;
  fit_levels(levels, is_one_contrast, options, result);

  const double stiffening = std::pow(good_similarity / std::max(result.similarity, 0.05), 4);
  if (stiffening < least_stiffening) return;
  options.smoothness *= stiffening;
  fit_levels(levels, is_one_contrast, options, result);
}

}  // namespace align

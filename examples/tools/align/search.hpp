// Gradient descent only finds what is within a few pixels. So thousands of poses are scored cheaply, a batch at a time,
// and the best few are refined side by side. A pose maps the first scan's world to the second's.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "align/options.hpp"
#include "align/pyramid.hpp"

namespace align {

/// By the correlation of local detail, over turns, shifts and scales. For scans whose contrast is alike, or inverted.
Matrix search_by_correlation(const Pyramid& fixed, const Pyramid& moving, const Options& options);
/// The same without scales, even if the model has them.
Matrix search_by_rigid_correlation(const Pyramid& fixed, const Pyramid& moving, const Options& options);
/// By mutual information, over turns and shifts.
Matrix search_by_information(const Pyramid& fixed, const Pyramid& moving, const Options& options);
/// The same for volumes, finer and without the background, whose outline can lay a brain on a scalp.
Matrix search_closely(const Pyramid& fixed, const Pyramid& moving, const Options& options);
/// The same for volumes whose headers say nothing of their orientation.
Matrix search_every_way_up(const Pyramid& fixed, const Pyramid& moving, const Options& options);
/// For pictures, however little they overlap: the similarity on which most pairs of matching corners agree, if enough
/// do.
std::optional<Matrix> match_corners(const Pyramid& first, const Pyramid& second, Model model);

/// A picture may lie any way up, and the header of a volume is trusted to within 50 degrees. The first is no turn.
std::vector<Matrix> likely_turns(int dims, Model model);
/// Of a volume.
std::vector<Matrix> every_turn();

struct Pose {
  Matrix matrix;
  double score = 0;
};

inline void keep_best(std::vector<Pose>& poses, std::size_t count) {
  std::ranges::stable_sort(poses, std::greater(), &Pose::score);
  poses.resize(std::min(count, poses.size()));
}

inline std::vector<Matrix> between_pixels(std::span<const Pose> poses, const Grid& from, const Grid& to) {
  const Matrix from_pixels = from.to_world(), to_pixels = inverse(to.to_world());
  std::vector<Matrix> matrices;
  for (const Pose& pose : poses) matrices.push_back(to_pixels * pose.matrix * from_pixels);
  return matrices;
}

/// Runs `place(small, large, options)`, which searches for the smaller scan in the larger, for either order.
template <class Place>
Matrix smaller_in_larger(const Pyramid& fixed, const Pyramid& moving, const Options& options, const Place& place) {
  if (fixed.grid().width() <= moving.grid().width()) return place(fixed, moving, options);
  Options reversed = options;
  if (options.initial) reversed.initial = inverse(*options.initial);
  return inverse(place(moving, fixed, reversed));
}

}  // namespace align

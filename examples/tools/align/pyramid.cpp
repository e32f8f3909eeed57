#include "align/pyramid.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include <weft/weft.hpp>

namespace align {

using namespace weft;

namespace {

constexpr std::int64_t shortest_side = 8;
// Without blur, interpolation smooths more between pixels than on them, which pulls the result to whole pixels.
constexpr double blur = 0.7;

// Makes the pixels `factor(axis)` times as long. Less than a fifth is not worth the resampling.
template <class Factor>
Grid coarsened(const Grid& grid, const Factor& factor) {
  std::vector<std::int64_t> size;
  for (int axis = grid.dims() - 1; axis >= 0; --axis) {
    const std::int64_t own = grid.along(axis);
    size.push_back(factor(axis) < 1.2 ? own : std::max<std::int64_t>(std::llround(own / factor(axis)), shortest_side));
  }
  return grid.resized(size);
}

Grid no_finer_than(const Grid& other, const Grid& grid, const Matrix& to_other) {
  const Matrix between_pixels = in_pixels(to_other, grid, other);
  return coarsened(grid, [&](int axis) { return 1 / between_pixels.stretch(axis); });
}

}  // namespace

Pyramid::Pyramid(const Scan& scan, const char* role) : grid_(scan.grid) {
  const std::int64_t side = *std::min_element(grid_.size.begin(), grid_.size.end());
  if (side < shortest_side) {
    throw Error(std::string(role) + ": expected at least " + std::to_string(shortest_side) + " pixels a side, got " +
                std::to_string(side));
  }
  const Tensor colours = scan.has_alpha ? slice(scan.data, 1, 0, -1) : scan.data;
  if (scan.has_alpha) alpha_ = slice(scan.data, 1, -1);
  // Some tools write NaN for the background of a volume.
  const Tensor grey = mean(where(is_finite(colours), colours, 0), 1, true);
  const Tensor low = min(grey), range = max(grey) - low;
  grey_ = (grey - low) / range;
  eval({grey_, range});
  if (range.item() == 0) throw Error(std::string(role) + ": expected some contrast, got one value everywhere");
}

Grid Pyramid::grid_at(double spacing) const {
  return coarsened(grid_, [&](int axis) { return spacing / grid_.to_world().stretch(axis); });
}

Level Pyramid::on(const Grid& grid) const {
  const auto shrunk = [&](const Tensor& image) {
    return grid.size == grid_.size ? image : resize(image, grid.size, {.antialias = true});
  };
  const Tensor opaque = alpha_ ? shrunk(*alpha_) : ones(with_channels(1, grid.size));
  Level level{gaussian_blur(shrunk(grey_), blur),
              cast(gaussian_blur(opaque, blur, Padding::zeros) > 0.9 * max(opaque), DType::f32), grid};
  eval({level.image, level.valid});
  return level;
}

std::vector<GridPair> plan_levels(const Pyramid& fixed, const Pyramid& moving, const Matrix& pose, double max_pixels) {
  const int dims = fixed.grid().dims();
  const double scale = pose.scale(dims), coarsest_width = dims == 2 ? 32 : 16;
  const double shared_width = std::min(fixed.grid().width(), moving.grid().width() / scale);
  double spacing = std::max(fixed.grid().finest(), moving.grid().finest() / scale);
  std::vector<GridPair> levels;
  for (bool is_coarsest = false; !is_coarsest; spacing *= 2) {
    is_coarsest = shared_width / (2 * spacing) < coarsest_width;
    const Grid grid = no_finer_than(moving.grid(), fixed.grid_at(spacing), pose);
    if (grid.pixel_count() > max_pixels && !is_coarsest) continue;
    levels.insert(levels.begin(), {grid, no_finer_than(grid, moving.grid(), inverse(pose))});
  }
  return levels;
}

Matrix in_pixels(const Matrix& matrix, const Grid& from, const Grid& to) {
  return inverse(to.to_world()) * matrix * from.to_world();
}

Matrix in_world(const Matrix& matrix, const Grid& from, const Grid& to) {
  return to.to_world() * matrix * inverse(from.to_world());
}

}  // namespace align

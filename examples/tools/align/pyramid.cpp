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
    size.push_back(factor(axis) < 1.2 || own < shortest_side
                       ? own
                       : std::max<std::int64_t>(std::llround(own / factor(axis)), shortest_side));
  }
  return grid.resized(size);
}

Grid no_finer_than(const Grid& other, const Grid& grid, const Matrix& to_other) {
  const Matrix between_pixels = in_pixels(to_other, grid, other);
  return coarsened(grid, [&](int axis) { return 1 / between_pixels.stretch(axis); });
}

/// The affine map that a homography is like at the grid's centre.
Matrix tangent_of(const Matrix& pose, const Grid& grid) {
  if (pose.is_affine()) return pose;
  const Point centre = grid.to_world()(grid.centre()), image = pose(centre);
  const auto opposite = [](const Point& point) { return Point{-point[0], -point[1], -point[2]}; };
  Matrix linear = translation(opposite(image)) * pose * translation(centre);
  for (int i = 0; i < grid.dims() * grid.dims(); ++i) linear.at[i / grid.dims()][i % grid.dims()] /= linear.at[3][3];
  linear.at[3] = Matrix().at[3];
  return translation(image) * linear * translation(opposite(centre));
}

Grid shared_grid(const Pyramid& fixed, const Pyramid& moving, const Matrix& pose, double spacing) {
  return no_finer_than(moving.grid(), fixed.grid_at(spacing), tangent_of(pose, fixed.grid()));
}

Tensor blurred(const Tensor& image, const Grid& grid, Padding padding) {
  for (int thick = 0; grid.dims() == 3 && thick < 3; ++thick) {
    if (grid.is_thick(thick))
      return transpose(unsqueeze(gaussian_blur(squeeze(transpose(image, 2, 4 - thick), 1), blur, padding), 1), 2,
                       4 - thick);
  }
  return gaussian_blur(image, blur, padding);
}

/// The values between which all but a thousandth at either end lie, or else all do.
std::pair<double, double> usual_range(const Tensor& grey, const std::optional<Tensor>& alpha) {
  constexpr std::int64_t enough = 1 << 18;
  const std::span<const float> all = grey.data<float>();
  const std::span<const float> weights = alpha ? alpha->data<float>() : std::span<const float>();
  for (const std::int64_t stride : {(grey.numel() / enough) | 1, std::int64_t{1}}) {
    std::vector<float> values;
    for (std::int64_t i = 0; i < grey.numel(); i += stride) {
      if (weights.empty() || weights[i] > 0) values.push_back(all[i]);
    }
    if (values.empty()) continue;
    for (const std::int64_t rare : {std::ssize(values) / 1000, std::int64_t{0}}) {
      const auto ranked = [&](std::int64_t rank) {
        return *(std::ranges::nth_element(values, values.begin() + rank), values.begin() + rank);
      };
      if (const double low = ranked(rare), high = ranked(std::ssize(values) - 1 - rare); low < high) return {low, high};
    }
  }
  return {0, 0};
}

}  // namespace

Pyramid::Pyramid(const Scan& scan, const char* role) : mask_(scan.mask), grid_(scan.grid) {
  std::vector<std::int64_t> sides(grid_.size.begin(), grid_.size.end());
  std::ranges::sort(sides, std::greater());
  if (sides[1] < shortest_side) {
    throw Error(std::string(role) + ": expected at least " + std::to_string(shortest_side) + " pixels a side, got " +
                std::to_string(sides[1]));
  }
  const Tensor colours = scan.has_alpha ? slice(scan.data, 1, 0, -1) : scan.data;
  if (scan.has_alpha) alpha_ = slice(scan.data, 1, -1);
  // Some tools write NaN for the background of a volume.
  const Tensor grey = cast(mean(where(is_finite(colours), colours, 0), 1, true), DType::f32);
  const auto [low, high] = usual_range(grey, mask_ && alpha_ ? *mask_ * *alpha_ : mask_ ? mask_ : alpha_);
  if (low == high) throw Error(std::string(role) + ": expected some contrast, got one value everywhere");
  // What lies far outside the range is a mark for missing data, or a hot pixel.
  const Tensor scaled = (grey - low) / (high - low);
  grey_ = where(abs(scaled - 0.5) > 1.5, clamp(scaled, 0, 1), scaled);
  eval({grey_});
}

Grid Pyramid::grid_at(double spacing) const {
  return coarsened(grid_, [&](int axis) { return spacing / grid_.to_world().stretch(axis); });
}

Level Pyramid::on(const Grid& grid) const {
  const auto shrunk = [&](const Tensor& image) {
    return grid.size == grid_.size ? image : resize(image, grid.size, {.antialias = true});
  };
  const Tensor opaque = alpha_ ? shrunk(*alpha_) : ones(with_channels(1, grid.size));
  const Tensor sharp = shrunk(grey_);
  Level level{blurred(sharp, grid, Padding::reflection),
              cast(blurred(opaque, grid, Padding::zeros) > 0.9 * max(opaque), DType::f32), grid, sharp};
  if (mask_) {
    // Not eroded, or a thin mask would vanish on the coarse levels.
    const Tensor mask = shrunk(*mask_);
    level.valid = level.valid * (mask > 0.3 * max(mask));
  }
  eval({level.image, level.valid, level.sharp});
  return level;
}

double share_inside(const Matrix& matrix, const Grid& from, const Grid& to) {
  const Grid points = from.resized(std::vector<std::int64_t>(from.dims(), 32));
  const Tensor theta = to_tensor({in_pixels(matrix, points, to)}, from.dims());
  return mean(affine_inside_mask(theta, points.size, to.size, {.coords = Coords::pixel})).item();
}

double overlap_under(const Matrix& pose, const Grid& fixed, const Grid& moving) {
  return std::max(share_inside(pose, fixed, moving), share_inside(inverse(pose), moving, fixed));
}

LevelPair levels_at(const Pyramid& fixed, const Pyramid& moving, const Matrix& pose, double spacing) {
  const Grid grid = shared_grid(fixed, moving, pose, spacing);
  return {fixed.on(grid), moving.on(no_finer_than(grid, moving.grid(), inverse(tangent_of(pose, fixed.grid()))))};
}

std::vector<LevelPair> plan_levels(const Pyramid& fixed, const Pyramid& moving, const Matrix& pose, double max_pixels) {
  const int dims = fixed.grid().dims();
  const double scale = tangent_of(pose, fixed.grid()).scale(dims), coarsest_width = dims == 2 ? 32 : 16;
  const double shared_width = std::min(fixed.grid().width(), moving.grid().width() / scale) *
                              std::pow(overlap_under(pose, fixed.grid(), moving.grid()), 1.0 / dims);
  double spacing = std::max(fixed.grid().finest(), moving.grid().finest() / scale);
  std::vector<LevelPair> levels;
  for (bool is_coarsest = false; !is_coarsest; spacing *= 2) {
    is_coarsest = shared_width / (2 * spacing) < coarsest_width;
    if (shared_grid(fixed, moving, pose, spacing).pixel_count() > max_pixels && !is_coarsest) continue;
    levels.insert(levels.begin(), levels_at(fixed, moving, pose, spacing));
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

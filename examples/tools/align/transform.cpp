#include "align/transform.hpp"

#include <cmath>

#include <weft/weft.hpp>

namespace align {

using namespace weft;

Tensor map_vectors(const Matrix& matrix, const Tensor& vectors) {
  const int dims = vectors.rank() - 2;
  const Tensor linear = slice(slice(to_tensor({matrix}, dims), 1, 0, dims), 2, 0, dims);
  return reshape(matmul(linear, flatten(vectors, 2)), vectors.shape());
}

Tensor positions(const Matrix& matrix, const Shape& size) {
  const int dims = static_cast<int>(size.size());
  const Tensor grid = affine_grid(to_tensor({matrix}, dims), size, {.coords = Coords::pixel});
  return permute(grid, dims == 2 ? Axes{0, 3, 1, 2} : Axes{0, 4, 1, 2, 3});
}

Tensor sample(const Tensor& image, const Tensor& theta, bool is_affine, const Shape& size, SampleOptions options) {
  options.coords = Coords::pixel;
  if (is_affine) return affine_sample(image, slice(theta, 1, 0, -1), size, options);
  return grid_sample(image, affine_grid(theta, size, {.coords = Coords::pixel, .impl = options.impl}), options);
}

Scan warp(const Scan& moving, const Transform& transform, Mode mode, Impl impl) {
  const Grid& fixed = transform.fixed;
  const Matrix from_world = inverse(moving.grid.to_world());
  const Matrix to_moving = from_world * transform.matrix * fixed.to_world();
  const auto warped = [&](const Tensor& image, const SampleOptions& options) {
    if (!transform.displacement)
      return sample(image, to_tensor({to_moving}, fixed.dims()), to_moving.is_affine(), fixed.size, options);
    const Tensor bend = resize(map_vectors(from_world, *transform.displacement), fixed.size);
    return flow_sample(image, positions(to_moving, fixed.size) - positions({}, fixed.size) + bend, options);
  };
  Tensor data = warped(moving.data, {.mode = mode, .impl = impl});
  if (mode == Mode::spline) {
    // One NaN would spread to every coefficient near it.
    const Tensor finite = where(is_finite(moving.data), moving.data, 0);
    const Tensor is_inside =
        warped(ones(with_channels(1, moving.grid.size), DType::boolean), {.mode = Mode::nearest, .impl = impl});
    data =
        where(is_inside,
              warped(finite, {.mode = mode, .padding = Padding::reflection, .align_corners = true, .impl = impl}), 0);
  }
  return {data, fixed, moving.has_alpha, moving.info, moving.storage};
}

// Directions are tried a few degrees apart, which is exact enough for a warning.
std::pair<double, double> stretches_of(const Matrix& matrix, const Grid& grid) {
  const Point centre = grid.to_world()(grid.centre()), image = matrix(centre);
  const double step = 1e-3 * grid.width();
  std::pair<double, double> range = {HUGE_VAL, 0};
  for (int tilt = 0; tilt < (grid.dims() == 3 ? 180 : 1); tilt += 2) {
    for (int turn = 0; turn < 180; turn += 2) {
      const Point end = matrix((translation(centre) * rotation(turn) * rotation(tilt, 1))({step, 0, 0}));
      const double factor = std::hypot(end[0] - image[0], end[1] - image[1], end[2] - image[2]) / step;
      range = {std::min(range.first, factor), std::max(range.second, factor)};
    }
  }
  return range;
}

bool is_distorted(const Matrix& matrix, const Grid& grid) {
  const auto [least, greatest] = stretches_of(matrix, grid);
  return !(greatest <= (grid.dims() == 3 ? 1.4 : 2.5) * least);  // A picture may be taken at a slant.
}

std::int64_t count_folded(const Transform& transform) {
  if (!transform.displacement) return 0;
  const Tensor flow = map_vectors(inverse(transform.matrix * transform.fixed.to_world()), *transform.displacement);
  return static_cast<std::int64_t>(sum(jacobian_determinant(resize(flow, transform.fixed.size)) <= 0).item());
}

}  // namespace align

#include "align/transform.hpp"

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
  const SampleOptions options{.mode = mode, .impl = impl};
  Tensor data;
  if (transform.displacement) {
    const Tensor bend = resize(map_vectors(from_world, *transform.displacement), fixed.size);
    data = flow_sample(moving.data, positions(to_moving, fixed.size) - positions({}, fixed.size) + bend, options);
  } else {
    data = sample(moving.data, to_tensor({to_moving}, fixed.dims()), to_moving.is_affine(), fixed.size, options);
  }
  return {data, fixed, moving.has_alpha, moving.info};
}

std::int64_t count_folded(const Transform& transform) {
  if (!transform.displacement) return 0;
  const Tensor flow = map_vectors(inverse(transform.matrix * transform.fixed.to_world()), *transform.displacement);
  return static_cast<std::int64_t>(sum(jacobian_determinant(resize(flow, transform.fixed.size)) <= 0).item());
}

}  // namespace align

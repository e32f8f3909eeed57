// A transform on points, in both directions, and its inverse.
#include <weft/weft.hpp>

#include "align/transform.hpp"

namespace align {

using namespace weft;

namespace {

constexpr int iterations = 40;

/// A field on the fixed scan's grid, at points of its world: [1, D, points].
Tensor field_at(const Tensor& field, const Grid& fixed, const std::vector<Point>& points) {
  const Matrix to_pixels = inverse(fixed.to_world());
  std::vector<float> pixels;
  for (const Point& point : points) {
    const Point pixel = to_pixels(point);
    pixels.insert(pixels.end(), pixel.begin(), pixel.begin() + fixed.dims());
  }
  return grid_sample(field, from_data(pixels, {1, points.size(), fixed.dims()}),
                     {.padding = Padding::border, .coords = Coords::pixel});
}

std::vector<Point> plus(std::vector<Point> points, const Tensor& vectors) {
  const std::vector<double> values = vectors.to_vector<double>();
  for (std::size_t i = 0; i < values.size(); ++i) points[i % points.size()][i / points.size()] += values[i];
  return points;
}

std::vector<Point> under(const Matrix& matrix, std::vector<Point> points) {
  for (Point& point : points) point = matrix(point);
  return points;
}

Tensor whole_displacement(const Transform& transform) { return resize(*transform.displacement, transform.fixed.size); }

/// The transform is its matrix after this flow in the fixed scan, in the units that `to_world` starts from.
Tensor own_displacement(const Transform& transform, const Matrix& to_world) {
  if (!transform.matrix.is_affine()) throw Error("expected no homography beside a deformation, to invert it");
  return map_vectors(inverse(transform.matrix * to_world), whole_displacement(transform));
}

/// That flow's inverse, in the fixed scan's world.
Tensor returning_field(const Transform& transform) {
  const Matrix to_world = transform.fixed.to_world();
  return map_vectors(to_world, invert_flow(own_displacement(transform, to_world), iterations));
}

}  // namespace

std::vector<Point> mapped(const Transform& transform, const std::vector<Point>& points) {
  std::vector<Point> moved = under(transform.matrix, points);
  return transform.displacement ? plus(moved, field_at(whole_displacement(transform), transform.fixed, points)) : moved;
}

std::vector<Point> unmapped(const Transform& transform, const std::vector<Point>& points) {
  std::vector<Point> start = under(inverse(transform.matrix), points);
  if (!transform.displacement) return start;
  // As invert_flow does, but at the points themselves: between its pixels an inverse field is only close.
  const Tensor returning = -own_displacement(transform, Matrix());
  Tensor shift = field_at(returning, transform.fixed, start);
  for (int i = 0; i < iterations; ++i) shift = (shift + field_at(returning, transform.fixed, plus(start, shift))) / 2;
  return plus(start, shift);
}

Transform inverted(const Transform& transform) {
  Transform result = {*transform.moving, inverse(transform.matrix), {}, transform.fixed};
  result.fixed.unit = transform.fixed.unit;
  if (!transform.displacement) return result;
  const Matrix to_fixed = inverse(transform.fixed.to_world()) * result.matrix * result.fixed.to_world();
  result.displacement = sample(returning_field(transform), to_tensor({to_fixed}, result.fixed.dims()), true,
                               result.fixed.size, {.padding = Padding::border});
  eval({*result.displacement});
  return result;
}

}  // namespace align

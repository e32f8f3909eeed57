#include "align/itk.hpp"

#include <cmath>
#include <iomanip>
#include <numeric>
#include <sstream>

#include <weft/weft.hpp>

namespace align {

using namespace weft;

namespace {

/// It is its own inverse.
Matrix flip_of_x_and_y() { return scaling({-1, -1, 1}); }

/// Without its spacing.
Matrix qform_of(const io::NiftiPlacement& placement) {
  const BackendScope on_host(Backend::cpu);
  const auto& [b, c, d, x, y, z, handedness, dx, dy, dz] = placement.qform;
  // Within rounding of a half turn, it is one.
  const double sine = std::hypot(b, c, d),
               factor = sine == 0 ? 0 : 2 * std::asin(1 - sine * sine < 1e-7 ? 1 : sine) / sine;
  const Tensor pose =
      rigid_matrix(tensor({b, c, d}, {1, 3}, DType::f64) * factor, tensor({x, y, z}, {1, 3}, DType::f64));
  return to_matrices(concat({pose, tensor({0, 0, 0, 1}, {1, 1, 4}, DType::f64)}, 1)).front() *
         scaling({1, 1, handedness < 0 ? -1.0 : 1});
}

/// Along the first `dims` axes.
Matrix with_unit_columns(Matrix matrix, int dims) {
  for (int axis = 0; axis < dims; ++axis) {
    const double length = matrix.stretch(axis);
    for (int row = 0; row < 3; ++row) matrix.at[row][axis] /= length;
  }
  return matrix;
}

bool has_right_angles(const Matrix& matrix) {
  constexpr double itks_tolerance = 1e-4;
  const Matrix unit = with_unit_columns(matrix, 3);
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      const double product = std::inner_product(unit.at[i].begin(), unit.at[i].begin() + 3, unit.at[j].begin(), 0.0);
      if (!(std::abs(product - (i == j ? 1 : 0)) <= itks_tolerance)) return false;
    }
  }
  return true;
}

/// The first two rows and columns. Where those are singular, ITK's slicing takes the identity in their place.
Matrix in_a_plane(const Matrix& directions, bool is_flat, bool is_exact) {
  constexpr double least_area = 0.1;
  Matrix plane;
  for (int row = 0; row < 2; ++row)
    plane.at[row] = {directions.at[row][0], directions.at[row][1], 0, directions.at[row][3]};
  const double area = std::abs(plane.at[0][0] * plane.at[1][1] - plane.at[0][1] * plane.at[1][0]);
  if (area >= least_area) return is_flat ? with_unit_columns(plane, 2) : plane;
  if (area == 0 && is_exact && !is_flat) return translation({plane.at[0][3], plane.at[1][3], 0});
  throw Error("ITK has no certain place in the plane for a slice that stands upright like this one");
}

// ITK takes the directions and the origin from the sform only if that has right angles, and is the scanner's or stands
// alone. The spacing is always the header's own. weft, like nibabel, prefers the sform as it is.
Matrix itk_world_of_pixels(const Grid& grid) {
  if (grid.is_picture()) return {};
  const Matrix in_millimetres = scaling(millimetres_in(grid.header ? grid.header->space_unit : grid.unit), grid.dims());
  const Point lengths = {grid.affine.stretch(0), grid.affine.stretch(1), grid.affine.stretch(2)};
  const io::NiftiPlacement placement = grid.header ? grid.header->placement : io::NiftiPlacement();
  const bool has_qform = placement.qform_code > 0, has_world = has_qform || placement.sform_code > 0;
  Point spacing = has_world ? Point{placement.qform[7], placement.qform[8], placement.qform[9]} : lengths;
  if (std::ranges::min(spacing) < 0) throw Error("ITK has no certain place for a scan whose spacing is negative");
  std::ranges::replace(spacing, 0.0, 1.0);
  if (grid.dims() == 2) spacing[2] = 1;
  // It takes the axes of a file that names no world for LPS as they are.
  if (grid.header && !has_world && grid.affine.at == scaling(lengths).at) return in_millimetres * scaling(spacing);

  const bool takes_sform = (!has_qform || placement.sform_code == 1) && has_right_angles(grid.affine);
  if (!takes_sform && !has_qform) throw Error("ITK cannot read a scan whose sform is sheared, unless it has a qform");
  const Matrix directions = flip_of_x_and_y() * with_unit_columns(takes_sform ? grid.affine : qform_of(placement), 3);
  const bool is_flat = grid.header && grid.header->is_flat;
  return in_millimetres * (grid.dims() == 3 ? directions : in_a_plane(directions, is_flat, takes_sform)) *
         scaling(spacing);
}

Matrix to_itk_world(const Grid& grid) { return itk_world_of_pixels(grid) * inverse(grid.to_world()); }

Matrix in_itk_worlds(const Transform& transform) {
  return to_itk_world(transform.moving.value_or(transform.fixed)) * transform.matrix *
         inverse(to_itk_world(transform.fixed));
}

}  // namespace

void check_itk_can_read(const std::filesystem::path& path, const Transform& transform, bool is_field) try {
  in_itk_worlds(transform);
  if (is_field && !has_right_angles(itk_world_of_pixels(transform.fixed)))
    throw Error("a field cannot lie on the sheared grid that ITK makes of this tilted slice");
} catch (const Error& error) {
  throw Error(path.string() + ": " + error.what());
}

void save_itk_transform(const std::filesystem::path& path, const Transform& transform) {
  if (transform.displacement || !transform.matrix.is_affine())
    throw Error(path.string() + ": expected an affine transform, got a deformation or a homography; see --save-field");
  const int dims = transform.fixed.dims();
  const Matrix matrix = in_itk_worlds(transform);
  std::ostringstream text;
  text << std::setprecision(17) << "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_"
       << dims << '_' << dims << "\nParameters:";
  for (int i = 0; i < dims * dims; ++i) text << ' ' << matrix.at[i / dims][i % dims];
  for (int i = 0; i < dims; ++i) text << ' ' << matrix.at[i][3];
  text << (dims == 2 ? "\nFixedParameters: 0 0\n" : "\nFixedParameters: 0 0 0\n");
  save_text(path, text.str());
}

void save_itk_field(const std::filesystem::path& path, const Transform& transform) {
  const Grid& grid = transform.fixed;
  const Matrix from_pixels = itk_world_of_pixels(grid);
  Tensor field = positions(in_itk_worlds(transform) * from_pixels, grid.size) - positions(from_pixels, grid.size);
  if (transform.displacement)
    field += resize(map_vectors(to_itk_world(transform.moving.value_or(grid)), *transform.displacement), grid.size);
  // ITK flips the grid of any NIfTI file that it reads, but not the vectors of this intent.
  save_scan(path, {field,
                   {grid.size, flip_of_x_and_y() * from_pixels, io::SpaceUnit::millimetre},
                   false,
                   {.intent = io::Intent::vector}});
}

}  // namespace align

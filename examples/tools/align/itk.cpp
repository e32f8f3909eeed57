#include "align/itk.hpp"

#include <cmath>
#include <iomanip>
#include <sstream>

#include <weft/weft.hpp>

namespace align {

using namespace weft;

namespace {

/// It is its own inverse.
Matrix flip_of_x_and_y() { return scaling({-1, -1, 1}); }

Matrix qform_of(const io::NiftiPlacement& placement) {
  const auto& [b, c, d, x, y, z, handedness, dx, dy, dz] = placement.qform;
  const double sine = std::min(std::hypot(b, c, d), 1.0), factor = sine == 0 ? 0 : 2 * std::asin(sine) / sine;
  const Tensor pose =
      rigid_matrix(tensor({b, c, d}, {1, 3}, DType::f64) * factor, tensor({x, y, z}, {1, 3}, DType::f64));
  return to_matrices(concat({pose, tensor({0, 0, 0, 1}, {1, 1, 4}, DType::f64)}, 1)).front() *
         scaling({dx, dy, handedness < 0 ? -dz : dz});
}

/// ITK takes the axes of such a file for LPS as they are.
bool names_no_world(const Grid& grid) {
  return grid.is_picture() || (grid.header && grid.header->placement.qform_code == 0 &&
                               grid.header->placement.sform_code == 0 && grid.header->placement.affine[15] == 1);
}

Matrix to_itk_world(const Grid& grid) {
  const Matrix in_millimetres = scaling(millimetres_in(grid.unit), grid.dims());
  if (names_no_world(grid)) return in_millimetres;
  // ITK prefers the qform to any sform but the scanner's. weft, like nibabel, prefers the sform.
  const io::NiftiPlacement placement = grid.header ? grid.header->placement : io::NiftiPlacement();
  if (grid.dims() == 2 || placement.qform_code <= 0 || placement.sform_code <= 1)
    return flip_of_x_and_y() * in_millimetres;
  const BackendScope on_host(Backend::cpu);
  const Matrix sform =
      to_matrices(from_data(std::vector(placement.affine.begin(), placement.affine.end()), {4, 4})).front();
  const Matrix own_unit = grid.affine * inverse(sform);
  return flip_of_x_and_y() * in_millimetres * own_unit * qform_of(placement) * inverse(grid.affine);
}

Matrix in_itk_worlds(const Transform& transform) {
  return to_itk_world(transform.moving.value_or(transform.fixed)) * transform.matrix *
         inverse(to_itk_world(transform.fixed));
}

}  // namespace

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
  Grid grid = transform.fixed;
  const Matrix from_pixels = to_itk_world(grid) * grid.to_world();
  Tensor field = positions(in_itk_worlds(transform) * from_pixels, grid.size) - positions(from_pixels, grid.size);
  if (transform.displacement)
    field += resize(map_vectors(to_itk_world(transform.moving.value_or(grid)), *transform.displacement), grid.size);
  // ITK flips the grid of any NIfTI file that it reads, but not the vectors of this intent.
  if (names_no_world(grid)) grid.affine = flip_of_x_and_y() * grid.affine;
  save_scan(path, {field, grid, false, {.intent = io::Intent::vector}});
}

}  // namespace align

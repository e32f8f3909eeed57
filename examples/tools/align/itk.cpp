#include "align/itk.hpp"

#include <iomanip>
#include <sstream>

#include <weft/weft.hpp>

namespace align {

using namespace weft;

namespace {

/// It is its own inverse.
Matrix flip_of_x_and_y() { return scaling({-1, -1, 1}); }

Matrix to_itk_world(const Grid& grid) {
  return grid.is_picture() ? Matrix() : flip_of_x_and_y() * scaling(millimetres_in(grid.unit), grid.dims());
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
  if (grid.is_picture()) grid.affine = flip_of_x_and_y();
  save_scan(path, {field, grid, false, {.intent = io::Intent::vector}});
}

}  // namespace align

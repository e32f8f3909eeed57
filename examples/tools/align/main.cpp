// weft-align: finds the transform between two pictures or volumes, or applies a saved one.
#include <cmath>
#include <iostream>

#include "align/align.hpp"
#include "align/itk.hpp"
#include "align/point_list.hpp"
#include "align/preview.hpp"
#include "align/report.hpp"
#include "align/request.hpp"
#include "support/run_main.hpp"

namespace {

using namespace align;
using weft::Error;

constexpr int implausible_status = 2;

void check_dims(const std::string& path, const Grid& grid, int dims, const char* reason) {
  if (grid.dims() != dims) throw Error(path + ": expected a " + (dims == 2 ? "picture, " : "volume, ") + reason);
}

void add_mask(const std::string& path, Scan& scan) {
  if (path.empty()) return;
  Scan mask = load_scan(path, scan.grid.unit);
  check_dims(path, mask.grid, scan.grid.dims(), "as its scan is");
  if (mask.grid.is_picture() && mask.grid.size != scan.grid.size)
    throw Error(path + ": expected a mask of its picture's size");
  if (mask.grid.is_picture()) mask.grid = scan.grid;
  const weft::Tensor is_set = max(slice(mask.data, 1, 0, mask.has_alpha ? -1 : weft::to_end), 1, true) > 0;
  mask.data = cast(mask.has_alpha ? is_set & (slice(mask.data, 1, -1) > 0) : is_set, weft::DType::f32);
  scan.mask = warp(mask, {scan.grid, Matrix()}, weft::Mode::nearest).data;
  if (max(*scan.mask).item() == 0)
    throw Error(path + ": expected a mask that is above 0 somewhere in its scan, got none");
}

Matrix starting_matrix(const std::string& path, const Grid& fixed, Model model) {
  const Transform start = load_transform(path);
  if (start.fixed.dims() != fixed.dims())
    throw Error(path + ": expected a transform between " + (fixed.dims() == 2 ? "pictures" : "volumes"));
  if (start.displacement || (!start.matrix.is_affine() && model != Model::homography))
    throw Error(path + ": expected an affine transform to start from, got a deformation or a homography");
  const auto [least, greatest] = stretches_of(start.matrix, start.fixed);
  const auto& at = start.matrix.at;
  const auto differ = [](double a, double b) { return std::abs(a - b) > 1e-3 * b; };
  if ((keeps_angles(model) && differ(least, greatest)) || (keeps_lengths(model) && differ(least, 1)) ||
      (model == Model::translation && std::abs(at[0][0] + at[1][1] + at[2][2] - 3) > 1e-5))
    throw Error(path + ": expected a transform of the kind that --model names, got a more general one");
  const Matrix to_own_unit = unit_conversion(start.fixed.unit, fixed.unit, fixed.dims());
  Matrix matrix = to_own_unit * start.matrix * inverse(to_own_unit);
  // A homography is defined up to a factor, and a fit needs the one that puts FIXED in front of the horizon.
  const double depth = (matrix * translation(fixed.to_world()(fixed.centre()))).at[3][3];
  for (auto& row : matrix.at) {
    for (double& entry : row) entry /= depth;
  }
  matrix.at[2][2] = fixed.dims() == 2 ? 1 : matrix.at[2][2];
  return matrix;
}

/// All that a transform is asked to write. Its inputs are read and checked first.
class Outputs {
 public:
  Outputs(const Request& request, const std::optional<Scan>& moving, const Transform& grids) : request_(request) {
    if (moving) moving_ = ready_for(request.output, *moving, request.labels);
    if (!request.itk_transform.empty()) check_itk_can_read(request.itk_transform, grids, false);
    if (!request.itk_field.empty()) check_itk_can_read(request.itk_field, grids, true);
    if (!request.fixed_points.empty())
      points_.emplace(request.fixed_points, request.point_format, grids.fixed, grids.moving);
    if (!request.moving_points.empty())
      points_.emplace(request.moving_points, request.point_format, grids.moving, grids.fixed);
  }

  void write(const Transform& transform) {
    write(request_.itk_transform, [&](const std::string& path) { save_itk_transform(path, transform); });
    write(request_.transform_to_save, [&](const std::string& path) { save_transform(path, transform); });
    write(request_.itk_field, [&](const std::string& path) { save_itk_field(path, transform); });
    write(request_.mapped_points, [&](const std::string& path) {
      save_text(path,
                points_->text_with((request_.fixed_points.empty() ? unmapped : mapped)(transform, points_->points())));
    });
    const weft::Mode mode = request_.labels  ? weft::Mode::nearest
                            : request_.cubic ? weft::Mode::spline
                                             : weft::Mode::linear;
    write(request_.output,
          [&](const std::string& path) { save_scan(path, warp(*moving_, transform, mode, request_.options.impl)); });
  }

  void write(const std::string& path, const std::function<void(const std::string&)>& save) {
    if (path.empty()) return;
    save(path);
    written.push_back(path);
    if (!request_.json) std::cout << "wrote " << path << '\n';
  }

  std::vector<std::string> written;

 private:
  const Request& request_;
  std::optional<Scan> moving_;
  std::optional<PointList> points_;
};

int find_transform(const Request& request) {
  Scan fixed = load_scan(request.scans[0]);
  std::optional<Scan> moving = load_scan(request.scans[1], fixed.grid.unit, request.labels);
  add_mask(request.fixed_mask, fixed);
  add_mask(request.moving_mask, *moving);
  Options options = request.options;
  if (!request.initial.empty()) options.initial = starting_matrix(request.initial, fixed.grid, options.model);
  Outputs outputs(request, moving, {fixed.grid, Matrix(), {}, moving->grid});

  const Scan coloured = in_colours(*moving);
  const Alignment result = align_scans(fixed, coloured, options);
  if (!request.json) print_result(std::cout, result);
  outputs.write(result.transform);
  outputs.write(request.preview, [&](const std::string& path) {
    weft::io::save_image(path, preview(fixed, coloured, result.transform));
  });
  if (request.json) print_json(std::cout, result.transform, &result, outputs.written);
  for (const std::string& warning : result.warnings)
    std::cerr << "warning: " << warning << ": the alignment may be wrong, see --preview\n";
  return result.warnings.empty() || request.is_lenient ? 0 : implausible_status;
}

int apply_transform(const Request& request) {
  constexpr auto reason = "since the transform was found for one";
  Transform transform = load_transform(request.transform_to_apply);
  const int dims = transform.fixed.dims();
  if (!request.like.empty()) {
    transform.moving = load_scan(request.like, transform.fixed.unit).grid;
    check_dims(request.like, *transform.moving, dims, reason);
  }
  if (request.inverts && !transform.moving)
    throw Error(request.transform_to_apply +
                ": expected MOVING's grid in it, to invert it; give that scan with --like");
  if (request.inverts) transform = inverted(transform);
  std::optional<Scan> moving;
  if (!request.scans.empty()) {
    moving = load_scan(request.scans[0], transform.fixed.unit, request.labels);
    check_dims(request.scans[0], moving->grid, dims, reason);
  }
  Outputs outputs(request, moving, transform);
  outputs.write(transform);
  if (request.json) print_json(std::cout, transform, nullptr, outputs.written);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("weft-align", [&] {
    const std::optional<Request> request = parse_request(argc, argv);
    return !request ? 0 : request->applies ? apply_transform(*request) : find_transform(*request);
  });
}

#include "align/scan.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>
#include <string>

#include <weft/weft.hpp>

namespace align {

using namespace weft;

namespace {

/// Its brightest pixel. A 12-bit camera reaches a sixteenth.
constexpr double dimmest_for_jpeg = 0.26;

bool ends_with(const std::filesystem::path& path, const std::string& ending) {
  std::string name = path.filename().string();
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name.ends_with(ending);
}

[[noreturn]] void refuse(const std::filesystem::path& path, const std::string& cause) {
  throw Error(path.string() + ": " + cause);
}

Grid converted(const Grid& grid, io::SpaceUnit unit) {
  if (grid.unit == io::SpaceUnit::unknown || unit == io::SpaceUnit::unknown) return grid;
  const Matrix conversion = unit_conversion(grid.unit, unit);
  Grid result = {grid.size, conversion * grid.affine, unit, grid.header};
  if (!result.header) return result;
  result.header->space_unit = unit;
  io::NiftiPlacement& placement = result.header->placement;
  for (const int length : {3, 4, 5, 7, 8, 9}) placement.qform[length] *= conversion.at[0][0];
  std::ranges::copy(to_tensor({result.affine}, 3, DType::f64).to_vector<double>(), placement.affine.begin());
  return result;
}

}  // namespace

double Grid::pixel_count() const { return static_cast<double>(along(0)) * along(1) * along(2); }

Matrix Grid::to_world() const {
  if (dims() == 3) return affine;
  Matrix best{.at = {}};
  for (const auto& [x, y] : {std::pair{0, 1}, {0, 2}, {1, 2}}) {
    Matrix plane;
    plane.at[0] = {affine.at[x][0], affine.at[x][1], 0, affine.at[x][3]};
    plane.at[1] = {affine.at[y][0], affine.at[y][1], 0, affine.at[y][3]};
    if (plane.scale(2) > best.scale(2)) best = plane;
  }
  return best;
}

Point Grid::centre() const { return {(along(0) - 1) / 2.0, (along(1) - 1) / 2.0, (along(2) - 1) / 2.0}; }

double Grid::width() const { return std::pow(pixel_count(), 1.0 / dims()) * to_world().scale(dims()); }

double Grid::finest() const {
  const Matrix world = to_world();
  return std::min({world.stretch(0), world.stretch(1), world.stretch(dims() - 1)});
}

bool Grid::is_thick(int axis) const { return along(axis) < 8 || to_world().stretch(axis) > 2.4 * finest(); }

Grid Grid::resized(const Shape& new_size) const {
  Point ratio{1, 1, 1};
  for (int axis = 0; axis < dims(); ++axis) ratio[axis] = static_cast<double>(along(axis)) / new_size[-1 - axis];
  return {new_size, affine * translation({-0.5, -0.5, -0.5}) * scaling(ratio) * translation({0.5, 0.5, 0.5}), unit};
}

Shape with_channels(std::int64_t channels, const Shape& size) {
  return size.size() == 2 ? Shape{1, channels, size[0], size[1]} : Shape{1, channels, size[0], size[1], size[2]};
}

double millimetres_in(io::SpaceUnit unit) {
  return unit == io::SpaceUnit::metre ? 1e3 : unit == io::SpaceUnit::micron ? 1e-3 : 1;
}

Matrix unit_conversion(io::SpaceUnit from, io::SpaceUnit to, int dims) {
  const bool are_known = from != io::SpaceUnit::unknown && to != io::SpaceUnit::unknown;
  return scaling(are_known ? millimetres_in(from) / millimetres_in(to) : 1, dims);
}

bool names_nifti(const std::filesystem::path& path) { return ends_with(path, ".nii") || ends_with(path, ".nii.gz"); }

bool names_picture(const std::filesystem::path& path) {
  return ends_with(path, ".png") || ends_with(path, ".jpg") || ends_with(path, ".jpeg");
}

Scan load_scan(const std::filesystem::path& path, io::SpaceUnit unit, bool labels) {
  if (!names_nifti(path)) {
    io::ImageInfo storage;
    const Tensor picture = labels ? io::load_image_exactly(path, storage) : io::load_image(path, storage);
    return {picture, {{picture.size(2), picture.size(3)}, Matrix()}, picture.size(1) % 2 == 0, {}, storage};
  }
  io::NiftiInfo info;
  const auto [data, affine] = labels ? io::load_nifti_exactly(path, info) : io::load_nifti(path, info);
  // A blend of integers is not one, and its type must not depend on chance.
  if (!labels) info.datatype = 0;
  const bool is_slice = data.size(2) == 1;
  const Grid grid{is_slice ? Shape{data.size(3), data.size(4)} : Shape{data.size(2), data.size(3), data.size(4)},
                  to_matrices(affine).front(), info.space_unit, info};
  if (!grid.to_world().is_invertible()) refuse(path, "expected an affine that can be inverted, got a singular one");
  return {is_slice ? squeeze(data, 2) : data, converted(grid, unit), false, info};
}

Scan in_colours(const Scan& scan) {
  if (scan.storage.bits == 0 || scan.data.dtype() == DType::f32) return scan;
  if (scan.storage.palette.empty())
    return {scan.data / ((1 << scan.storage.bits) - 1), scan.grid, scan.has_alpha, {}, {}, scan.mask};
  std::vector<std::uint8_t> table;
  for (const auto& colour : scan.storage.palette) table.insert(table.end(), colour.begin(), colour.end());
  const Tensor colours = transpose(from_data(table, {scan.storage.palette.size(), 4})) / 255;
  const Tensor indices = minimum(cast(flatten(scan.data), DType::i32), colours.size(1) - 1);
  return {
      reshape(index_select(colours, 1, indices), with_channels(4, scan.grid.size)), scan.grid, true, {}, {}, scan.mask};
}

void save_scan(const std::filesystem::path& path, const Scan& scan) {
  if (names_nifti(path)) {
    const Tensor affine = squeeze(to_tensor({scan.grid.affine}, 3, DType::f64), 0);
    io::NiftiInfo info = scan.info;
    info.space_unit = scan.grid.unit;
    const io::NiftiInfo of_grid = scan.grid.header.value_or(io::NiftiInfo());
    info.placement = of_grid.placement;
    info.is_flat = of_grid.is_flat;
    // A series has its own clock.
    if (of_grid.time_unit != io::TimeUnit::unknown &&
        (scan.data.size(1) == 1 || info.time_unit == io::TimeUnit::unknown)) {
      info.time_unit = of_grid.time_unit;
      info.time_step = of_grid.time_step;
      info.time_offset = of_grid.time_offset;
    }
    io::save_nifti(path, {scan.grid.dims() == 2 ? unsqueeze(scan.data, 2) : scan.data, affine}, info);
  } else {
    const bool is_png = ends_with(path, ".png");
    io::save_image(path, scan.has_alpha && !is_png ? slice(scan.data, 1, 0, -1) : scan.data,
                   is_png ? scan.storage : io::ImageInfo());
  }
}

void save_text(const std::filesystem::path& path, const std::string& text) {
  if (!(std::ofstream(path, std::ios::binary) << text << std::flush)) refuse(path, "cannot be written");
}

void check_folder(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) refuse(path, "expected the name of a file, got a folder");
  if (!std::filesystem::is_directory(std::filesystem::absolute(path).parent_path())) {
    refuse(path, "its folder does not exist");
  }
}

Scan ready_for(const std::filesystem::path& path, Scan scan, bool labels) {
  if (names_nifti(path)) return scan;
  const bool is_png = ends_with(path, ".png");
  if (!names_picture(path)) {
    refuse(path, "expected a name that ends in .png, .jpg, .jpeg, .nii or .nii.gz");
  }
  if (scan.grid.dims() == 3) refuse(path, "a volume needs a name that ends in .nii or .nii.gz");
  if (labels && !is_png) refuse(path, "JPEG would change the labels; save as .png");
  if (scan.storage.bits == 16 && !is_png &&
      max(slice(scan.data, 1, 0, scan.has_alpha ? -1 : to_end)).item() < dimmest_for_jpeg)
    refuse(path, "JPEG would leave few of this 16-bit picture's levels; save as .png");
  if (scan.storage.bits != 0) return scan;

  const double low = min(scan.data).item(), high = max(scan.data).item();
  if (labels && all(equal(scan.data, round(scan.data))).item() != 0) {
    if (low < 0 || high > 65535) refuse(path, "a picture holds labels from 0 to 65535 only; save as .nii");
    scan.data = cast(scan.data, DType::i32);
    scan.storage.bits = high > 255 ? 16 : 8;
    return scan;
  }
  if (low < 0 || high > 1) refuse(path, "a picture holds values from 0 to 1 only; save as .nii");
  if (labels && max(abs(scan.data * 65535.0 - round(scan.data * 65535.0))).item() > 0.01)
    refuse(path, "these labels need more than 16 bits; save as .nii");
  return scan;
}

}  // namespace align

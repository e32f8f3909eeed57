// The files for ITK. Where a test says where ITK puts a scan, SimpleITK 2.6 has read a file with that header.
#include "transforms.hpp"
#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

std::vector<double> parameters_in(const Workspace& folder) {
  const std::string text = text_of(folder / "map.tfm"), label = "\nParameters:";
  REQUIRE(text.find(label) != std::string::npos);
  return numbers_in(text.substr(text.find(label) + label.size()));
}

using Rows = std::vector<double>;

Tensor rows_of(const Rows& entries) {
  const std::int64_t dims = entries.size() == 6 ? 2 : 3;
  return from_data(entries, {dims, dims + 1});
}

Tensor squared_off(const Tensor& rows) {
  return concat({rows, slice(eye(rows.size(1), rows.size(1), DType::f64), 0, -1)});
}

/// The identity, to a MOVING whose voxels are its world. FIXED's qform is a shift by (5, 0, 10), with a spacing of 1.
void save_identity(const Workspace& folder, int dims, double qform_code, double sform_code, const Rows& sform) {
  io::save_safetensors(
      folder / "identity",
      {{"format_version", tensor({1}, {1}, DType::i64)},
       {"matrix", eye(dims + 1, dims + 1, DType::f64)},
       {"fixed_size", full({dims}, 4, DType::i64)},
       {"fixed_affine", squared_off(rows_of(sform))},
       {"fixed_header", tensor({qform_code, sform_code, 0, 0, 0, 5, 0, 10, 1, 1, 1, 1, 0, 1, 0}, {15}, DType::f64)},
       {"moving_size", full({dims}, 4, DType::i64)},
       {"moving_affine", eye(4, 4, DType::f64)}});
}

/// The saved transform, after the map from FIXED's pixels to where ITK puts them.
Tensor from_pixels(const Workspace& folder, const Rows& in_itk) {
  folder.run("weft-align --apply identity --save-itk map.tfm");
  const std::int64_t dims = rows_of(in_itk).size(0);
  const Tensor saved = from_data(parameters_in(folder), {dims + 1, dims});
  return matmul(concat({slice(saved, 0, 0, dims), transpose(slice(saved, 0, dims))}, 1), squared_off(rows_of(in_itk)));
}

}  // namespace

TEST_CASE("weft-align writes ITK's files in LPS") {
  const Workspace folder;
  io::save_safetensors(folder / "turn", quarter_turn());
  folder.run("weft-align --apply turn --save-itk map.tfm --save-field field.nii");
  CHECK(text_of(folder / "map.tfm").find("AffineTransform_double_3_3\n") != std::string::npos);
  CHECK(parameters_in(folder) == std::vector<double>{0, -1, 0, 1, 0, 0, 0, 0, 2, -1, -2, 3});
  const io::Volume field = io::load_nifti(folder / "field.nii");
  CHECK(field.info.intent == io::Intent::vector);
  // Voxel (1, 0, 0) goes to (1, 3, 3).
  check_values(select(flatten(field.data, 2), 2, 1), {0, -3, 3}, 1e-6);
  folder.check_refused("weft-align --apply turn --save-itk map.mat", ".tfm");
}

TEST_CASE("weft-align's ITK transform starts from where ITK puts a volume") {
  const Workspace folder;
  const Rows plain = {1, 0, 0, 1, 0, 1, 0, 2, 0, 0, 1, 3}, sheared = {1, 0, 0, 1, 0, 1, 0.2, 2, 0, 0, 1, 3},
             scaled = {2, 0, 0, 1, 0, 3, 0, 2, 0, 0, 4, 3};
  const Rows by_sform = {-1, 0, 0, -1, 0, -1, 0, -2, 0, 0, 1, 3}, by_qform = {-1, 0, 0, -5, 0, -1, 0, 0, 0, 0, 1, 10};
  for (const auto& [qform_code, sform_code, sform, in_itk] : {std::tuple{1, 1, plain, by_sform},
                                                              {1, 2, plain, by_qform},
                                                              {0, 2, plain, by_sform},
                                                              {1, 1, sheared, by_qform},
                                                              {1, 1, scaled, by_sform}}) {
    CAPTURE(qform_code, sform_code, sform);
    save_identity(folder, 3, qform_code, sform_code, sform);
    check_close(from_pixels(folder, in_itk), tensor({-1, -1, 1}, {3, 1}) * rows_of(sform), 1e-9);
  }
  save_identity(folder, 3, 0, 1, sheared);
  folder.check_refused("weft-align --apply identity --save-itk map.tfm", "sheared");
}

TEST_CASE("weft-align's ITK transform starts from where ITK puts a slice") {
  const Workspace folder;
  const Rows axial = {1, 0, 0, 1, 0, 1, 0, 2, 0, 0, 1, 3}, coronal = {1, 0, 0, 1, 0, 0, 1, 2, 0, 1, 0, 3},
             sagittal = {0, 0, 1, 1, 1, 0, 0, 2, 0, 1, 0, 3};
  const auto check = [&](int sform_code, const Rows& sform, const Rows& in_itk, const Rows& in_weft) {
    CAPTURE(sform_code, sform);
    save_identity(folder, 2, 1, sform_code, sform);
    check_close(from_pixels(folder, in_itk), rows_of(in_weft), 1e-9);
  };
  check(1, axial, {-1, 0, -1, 0, -1, -2}, {1, 0, 1, 0, 1, 2});
  check(2, axial, {-1, 0, -5, 0, -1, 0}, {1, 0, 1, 0, 1, 2});
  check(1, coronal, {1, 0, -1, 0, 1, -2}, {1, 0, 1, 0, 1, 3});
  check(1, sagittal, {1, 0, -1, 0, 1, -2}, {1, 0, 2, 0, 1, 3});
  save_identity(folder, 2, 1, 1, {1, 0, 0, 1, 0, 0.01, -1, 2, 0, 1, 0.01, 3});
  folder.check_refused("weft-align --apply identity --save-itk map.tfm", "upright");
}

TEST_CASE("weft-align's ITK transform takes a file without a unit for millimetres, as ITK does") {
  const Workspace folder;
  manual_seed(1);
  const io::Volume scan = {gaussian_blur(rand({1, 1, 16, 16, 16}), 1), eye(4, 4, DType::f64)};
  io::save_nifti(folder / "microns.nii", scan, {.space_unit = io::SpaceUnit::micron});
  io::save_nifti(folder / "plain.nii", scan);
  for (const auto& [scans, scale] : {std::pair{"microns.nii plain.nii", 1e3}, {"plain.nii microns.nii", 1e-3}}) {
    folder.run(std::string("weft-align --model translation --no-search --save-transform found --save-itk map.tfm ") +
               scans);
    CHECK(parameters_in(folder).at(0) == Approx(scale));
    folder.run("weft-align --apply found --save-itk map.tfm");
    CHECK(parameters_in(folder).at(0) == Approx(scale));
  }
}

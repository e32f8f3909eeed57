// What becomes of a transform: other tools' files, its inverse, points, and the output's header.
#include <fstream>
#include <iterator>
#include <sstream>

#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

/// On a grid of 12 voxels a side, (x, y, z) goes to (1 - y, 2 + x, 3 + 2 z).
NamedTensors quarter_turn() {
  return {{"format_version", tensor({1}, {1}, DType::i64)},
          {"fixed_size", tensor({12, 12, 12}, {3}, DType::i64)},
          {"fixed_affine", eye(4, 4, DType::f64)},
          {"matrix", tensor({0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 2, 3, 0, 0, 0, 1}, {4, 4}, DType::f64)}};
}

std::string text_of(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

std::vector<double> numbers_in(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<double>(stream), {}};
}

}  // namespace

TEST_CASE("weft-align writes ITK's files in LPS") {
  const Workspace folder;
  io::save_safetensors(folder / "turn", quarter_turn());
  folder.run("weft-align --apply turn --save-itk turn.tfm --save-field field.nii");
  const std::string text = text_of(folder / "turn.tfm"), label = "AffineTransform_double_3_3\nParameters:";
  REQUIRE(text.find(label) != std::string::npos);
  CHECK(numbers_in(text.substr(text.find(label) + label.size())) ==
        std::vector<double>{0, -1, 0, 1, 0, 0, 0, 0, 2, -1, -2, 3});
  io::NiftiInfo info;
  const Tensor field = io::load_nifti(folder / "field.nii", info).data;
  CHECK(info.intent == io::Intent::vector);
  // Voxel (1, 0, 0) goes to (1, 3, 3).
  check_values(select(flatten(field, 2), 2, 1), {0, -3, 3}, 1e-6);
  folder.check_refused("weft-align --apply turn --save-itk turn.mat", ".tfm");

  // Beside an sform of code 2, ITK reads FIXED's qform, which here lies 10 further along z.
  NamedTensors transform = quarter_turn();
  transform["fixed_header"] = tensor({1, 2, 0, 0, 0, 0, 0, 10, 1, 1, 1, 1, 0, 1, 0}, {15}, DType::f64);
  transform["moving_size"] = transform.at("fixed_size");
  transform["moving_affine"] = transform.at("fixed_affine");
  io::save_safetensors(folder / "turn", transform);
  folder.run("weft-align --apply turn --save-itk turn.tfm");
  CHECK(numbers_in(text_of(folder / "turn.tfm").substr(text.find(label) + label.size())).back() == Approx(3 - 2 * 10));
}

TEST_CASE("weft-align maps points and keeps the rest of their file") {
  const Workspace folder;
  io::save_safetensors(folder / "turn", quarter_turn());
  const auto mapped = [&](const std::string& text) {
    std::ofstream(folder / "points.csv", std::ios::binary) << text;
    folder.run("weft-align --apply turn --fixed-points points.csv");
    return text_of(folder / "mapped.csv");
  };
  CHECK(mapped("4,5,0.25") == "-4,6,3.5");
  CHECK(mapped("4  5\t0.25\n\n") == "-4  6\t3.5\n\n");
  CHECK(mapped("\xEF\xBB\xBFid,Z (mm),X,Y,note\r\n7,0.25,4,5,\"a, b\"\r\n,,,,\r\n") ==
        "\xEF\xBB\xBFid,Z (mm),X,Y,note\r\n7,3.5,-4,6,\"a, b\"\r\n,,,,\r\n");
  CHECK(mapped("4,5 5,5 0,25\n") == "-4,5 6,5 3,5\n");
  CHECK(mapped("sep=;\nx;y;z\n4;5;0,25\n") == "sep=;\nx;y;z\n-4;6;3,5\n");
  for (const auto& [text, words] : {std::pair{"x,y,z\n1,2,n/a\n", "line 2: expected a number for z"},
                                    {"7,1,2,3\n", "name the columns"},
                                    {"# CoordinateSystem = LPS\n1,2,3\n", "LPS"},
                                    {"x,y,z,note\n1,2,3,\"open\n4,5,6,b\n", "line 2: expected a closing quote"},
                                    {"A,10,,\nB,3,4,5\n", "line 1"},
                                    {"x,y,z\n", "got none"}}) {
    std::ofstream(folder / "points.csv") << text;
    folder.check_refused("weft-align --apply turn --fixed-points points.csv", words);
  }
}

TEST_CASE("weft-align inverts a deformation, for points and for scans") {
  const Workspace folder;
  manual_seed(1);
  NamedTensors transform = quarter_turn();
  transform["matrix"] = tensor({1, 0, 0, 0.5, 0, 1, 0, 0, 0, 0, 1, -1, 0, 0, 0, 1}, {4, 4}, DType::f64);
  transform["displacement"] = rand({3, 3, 3, 3}) - 0.5;
  io::save_safetensors(folder / "warp", transform);
  std::ofstream(folder / "points.csv") << "4.3 5.6 7.5\n";
  folder.run("weft-align --apply warp --fixed-points points.csv --points-output there.csv");
  folder.run("weft-align --apply warp --moving-points there.csv --points-output back.csv");
  check_values(from_data(numbers_in(text_of(folder / "back.csv")), {3}), {4.3, 5.6, 7.5}, 1e-5);

  const Tensor ramp = expand(arange(12), {1, 1, 12, 12, 12});
  io::save_nifti(folder / "ramp.nii", {ramp, eye(4, 4, DType::f64)});
  folder.run("weft-align --apply warp ramp.nii -o there.nii");
  folder.check_refused("weft-align --apply warp --invert there.nii", "--like");
  folder.run("weft-align --apply warp --invert there.nii --like ramp.nii -o back.nii");
  const auto error_in = [&](const char* name) {
    Tensor error = abs(io::load_nifti(folder / name).data - ramp);
    for (const int axis : {2, 3, 4}) error = slice(error, axis, 3, 9);
    return max(error).item();
  };
  CHECK(error_in("there.nii") > 0.5);
  CHECK(error_in("back.nii") < 0.06);
}

TEST_CASE("weft-align's output keeps a label map's type and FIXED's qform") {
  const Workspace folder;
  manual_seed(1);
  const Tensor blobs = gaussian_blur(rand({1, 1, 20, 20, 20}), 1), world = eye(4, 4, DType::f64);
  io::NiftiInfo fixed = {.placement = {1, 4, {0, 0, 1, 5, 6, 7, 1, 1, 1, 1}}};
  std::ranges::copy(world.data<double>(), fixed.placement.affine.begin());
  io::save_nifti(folder / "fixed.nii", {blobs, world}, fixed);
  io::save_nifti(folder / "moving.nii", {blobs, world});
  folder.run("weft-align fixed.nii moving.nii --model translation --no-search --save-transform found");
  // Int32, with labels that f32 cannot hold, and int16.
  for (const auto& [datatype, first] : {std::pair{8, 1 << 25}, {4, 300}}) {
    const Tensor labels = cast(blobs * 20, DType::i32) + first;
    io::save_nifti(folder / "labels.nii", {labels, world}, {.datatype = datatype});
    folder.run("weft-align --apply found labels.nii --labels -o moved.nii");
    io::NiftiInfo info;
    check_close(io::load_nifti_exactly(folder / "moved.nii", info).data, labels);
    CHECK(info.datatype == datatype);
    CHECK(info.placement.qform_code == 1);
    CHECK(info.placement.sform_code == 4);
    CHECK(info.placement.qform == fixed.placement.qform);
  }
}

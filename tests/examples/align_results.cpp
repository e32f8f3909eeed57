// What becomes of a transform: its inverse, and the output's values and header.
#include <fstream>

#include "transforms.hpp"
#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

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

TEST_CASE("weft-align's output keeps a picture's depth") {
  const Workspace folder;
  io::save_safetensors(folder / "shift", shift_in_picture(0.5));
  const auto applied = [&](const Tensor& levels, int bits) {
    io::save_image(folder / "moving.png", reshape(levels, {1, -1}), {.bits = bits});
    folder.run("weft-align --apply shift moving.png");
    io::ImageInfo info;
    Tensor moved = io::load_image_exactly(folder / "aligned.png", info);
    CHECK(info.bits == bits);
    return moved;
  };
  check_values(applied(tensor({0, 2, 6, 8}, {4}, DType::i32), 8), {1, 4, 7});
  check_values(applied(tensor({0, 257 * 2, 257 * 6, 257 * 8}, {4}, DType::i32), 16), {257, 257 * 4, 257 * 7});
  check_values(applied(tensor({4000, 4002, 4006, 4094}, {4}, DType::i32), 16), {4001, 4004, 4050});
  folder.check_refused("weft-align --apply shift moving.png -o moved.jpg", "save as .png");
}

TEST_CASE("weft-align moves a label picture's integers, and keeps its palette") {
  const Workspace folder;
  io::save_safetensors(folder / "shift", shift_in_picture(2));
  const Tensor labels = tensor({2, 2, 1, 2}, {1, 4}, DType::u8);
  const io::ImageInfo colours = {.palette = {{255, 255, 255, 255}, {0, 0, 0, 255}, {0, 128, 0, 255}}};
  for (const io::ImageInfo& storage : {colours, io::ImageInfo{.bits = 8}, io::ImageInfo{.bits = 16}}) {
    io::save_image(folder / "labels.png", labels, storage);
    folder.run("weft-align --apply shift labels.png --labels");
    io::ImageInfo info;
    check_values(io::load_image_exactly(folder / "aligned.png", info), {1, 2, 0});
    CHECK(info.palette == storage.palette);
    folder.run("weft-align --apply shift labels.png --labels -o moved.nii");
    check_values(io::load_nifti(folder / "moved.nii").data, {1, 2, 0});
  }
  io::save_nifti(folder / "labels.nii", {tensor({0, 0, 7, 300}, {1, 1, 1, 1, 4}), eye(4, 4, DType::f64)});
  folder.run("weft-align --apply shift labels.nii --labels -o moved.png");
  io::ImageInfo info;
  check_values(io::load_image_exactly(folder / "moved.png", info), {7, 300, 0});
}

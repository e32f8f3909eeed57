#include <set>

#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

Tensor affine(std::initializer_list<double> rows) {
  return concat({tensor(rows, {3, 4}, DType::f64), tensor({0, 0, 0, 1}, {1, 4}, DType::f64)});
}

// Smooth random blobs that fade towards the faces, 40 x 36 x 32 voxels along x, y and z.
Tensor blobs() {
  manual_seed(1);
  return gaussian_blur(pad(square(rand({1, 1, 24, 28, 32})), {4, 4, 4}, {4, 4, 4}), 1.2);
}

std::set<float> values_of(const Tensor& volume) {
  const std::vector<float> values = volume.to_vector<float>();
  return {values.begin(), values.end()};
}

}  // namespace

TEST_CASE("weft-align follows the spacing and orientation of volumes") {
  const Workspace folder;
  const Tensor fixed_affine = affine({1, 0, 0, -20, 0, 1, 0, -18, 0, 0, 1, -16});
  io::save_nifti(folder / "fixed.nii", {blobs(), fixed_affine});
  // Stored with z first and reversed, then x, then y at twice the spacing; and lying (7, -4, 30) further on.
  const Tensor thick = avg_pool(blobs(), {1, 2, 1});
  const Tensor stored = permute(flip(thick, 2), {0, 1, 3, 4, 2});
  io::save_nifti(folder / "moving.nii.gz", {500 * stored, affine({0, 1, 0, -13, 0, 0, 2, -21.5, -1, 0, 0, 45})});

  folder.run("weft-align fixed.nii moving.nii.gz --metric mse --save-transform found --preview preview.png");
  const Tensor found = io::load_safetensors(folder / "found").at("matrix");
  const Tensor error = abs(found - affine({1, 0, 0, 7, 0, 1, 0, -4, 0, 0, 1, 30}));
  CHECK(max(slice(error, 1, 0, 3)).item() < 0.01);
  CHECK(max(select(error, 1, 3)).item() < 0.1);
  const io::Volume aligned = io::load_nifti(folder / "aligned.nii.gz");
  check_close(aligned.affine, fixed_affine, 1e-6);
  CHECK(l1_loss(aligned.data / 500, resize(thick, {32, 36, 40})).item() < 0.002);
}

TEST_CASE("weft-align deforms a volume and carries a label map along") {
  const Workspace folder;
  const Tensor world = affine({0, -2, 0, 30, 2, 0, 0, -40, 0, 0, 2, 5});
  const Tensor labels = 1000 * floor(blobs() * 8);
  io::save_nifti(folder / "moving.nii", {blobs(), world});
  io::save_nifti(folder / "labels.nii", {labels, world});
  folder.run("known_warp make moving.nii fixed.nii");
  folder.run("weft-align fixed.nii moving.nii --model deformable --save-transform found");
  const std::string score = folder.run("known_warp score moving.nii found");
  CHECK(number_after(score, "mean error before:") > 3);
  CHECK(number_after(score, "mean error after:") < 0.7);
  CHECK(number_after(score, "folded voxels:") == 0);

  folder.run("weft-align --apply found moving.nii -o again.nii");
  check_close(io::load_nifti(folder / "again.nii").data, io::load_nifti(folder / "aligned.nii.gz").data);
  folder.run("weft-align --apply found labels.nii --labels -o moved.nii");
  CHECK(values_of(io::load_nifti(folder / "moved.nii").data) == values_of(labels));
  io::save_image(folder / "picture.png", photograph());
  folder.check_refused("weft-align --apply found picture.png", "expected a volume");
}

TEST_CASE("weft-align works in FIXED's unit, and keeps MOVING's time step") {
  const Workspace folder;
  io::save_nifti(folder / "fixed.nii", {blobs(), affine({500, 0, 0, 0, 0, 500, 0, 0, 0, 0, 500, 0})},
                 {.space_unit = io::SpaceUnit::micron});
  io::save_nifti(folder / "moving.nii", {blobs(), affine({0.5, 0, 0, 1, 0, 0.5, 0, 0, 0, 0, 0.5, 0})},
                 {.space_unit = io::SpaceUnit::millimetre, .time_unit = io::TimeUnit::second, .time_step = 2.5});
  folder.run("weft-align fixed.nii moving.nii --no-search --save-transform found");
  CHECK(io::load_safetensors(folder / "found").at("matrix").data<double>()[3] == Approx(1000).margin(20));
  folder.run("weft-align --apply found moving.nii -o again.nii");
  for (const char* name : {"aligned.nii.gz", "again.nii"}) {
    io::NiftiInfo info;
    CHECK(l1_loss(io::load_nifti(folder / name, info).data, blobs()).item() < 0.002);
    CHECK(info.space_unit == io::SpaceUnit::micron);
    CHECK(info.time_unit == io::TimeUnit::second);
    CHECK(info.time_step == 2.5);
  }
}

TEST_CASE("weft-align takes a single upright slice as a picture") {
  const Workspace folder;
  const Tensor slice = unsqueeze(mean(photograph(), 1, true), 2);
  io::save_nifti(folder / "fixed.nii", {slice, affine({0, 0, 1, 0, 2, 0, 0, 0, 0, 2, 0, 0})});
  io::save_nifti(folder / "moving.nii", {slice, affine({0, 0, 1, 0, 2, 0, 0, 10, 0, 2, 0, -6})});
  folder.run("weft-align fixed.nii moving.nii --save-transform found");
  check_values(io::load_safetensors(folder / "found").at("matrix"), {1, 0, 10, 0, 1, -6, 0, 0, 1}, 0.005);
  CHECK(io::load_nifti(folder / "aligned.nii.gz").data.shape() == slice.shape());
}

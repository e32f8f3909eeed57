// Across contrasts, on the Colin27 T1 from Debian's mricron-data. The other contrast is made from it.
#include <nlohmann/json.hpp>

#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

io::Volume load_template(const std::string& name) {
  return io::load_nifti("/usr/share/mricron/templates/" + name + ".nii.gz");
}

Tensor homogeneous(const Tensor& rows) {
  return concat({reshape(cast(rows, DType::f64), {3, 4}), tensor({0, 0, 0, 1}, {1, 4}, DType::f64)});
}

Tensor pose(std::initializer_list<double> turn, std::initializer_list<double> shift) {
  return homogeneous(rigid_matrix(tensor(turn, {1, 3}, DType::f64), tensor(shift, {1, 3}, DType::f64)));
}

/// Fluid bright and white matter dark, as in a T2 scan.
Tensor other_contrast(const Tensor& t1) {
  const Tensor curve = tensor({0, 5, 200, 160, 130, 100, 80, 60, 85, 115, 140}, {1, 1, 11});
  return reshape(
      grid_sample(curve, reshape(t1 / 16, {1, -1, 1}), {.padding = Padding::border, .coords = Coords::pixel}),
      t1.shape());
}

/// A noisy scan of the head after `move`, on a grid of this size and spacing about the brain's centre.
io::Volume scan_of(const io::Volume& head, const Tensor& move, const Shape& size, double spacing, double thickness) {
  const auto half = [&](int axis) { return static_cast<double>(size[axis] - 1) / 2; };
  const Tensor affine = homogeneous(tensor({spacing, 0, 0, -spacing * half(2), 0, spacing, 0, -18 - spacing * half(1),
                                            0, 0, thickness, 10 - thickness * half(0)},
                                           {3, 4}));
  const Tensor theta = slice(matmul(inverse(matmul(move, head.affine)), affine), 0, 0, 3);
  const Tensor data = affine_sample(gaussian_blur(head.data, 1), cast(unsqueeze(theta, 0), DType::f32), size,
                                    {.coords = Coords::pixel});
  return {abs(data + 3 * randn(data.shape())), affine};
}

/// The farthest that a corner of a box around the brain's core is from where it belongs, in mm.
double error_of(const nlohmann::json& result, const Tensor& truth) {
  Tensors rows;
  for (const auto& row : result.at("matrix")) rows.push_back(from_data(row.get<std::vector<double>>(), {1, 4}));
  const Tensor corners = tensor({40, 40, -40, -40, 30, -60, 30, -60, 25, -5, -5, 25, 1, 1, 1, 1}, {4, 4}, DType::f64);
  return max(sqrt(sum(square(matmul(concat(rows) - truth, corners)), 0))).item();
}

class Heads : public Workspace {
 public:
  Heads() {
    manual_seed(1);
    io::save_nifti(*this / "fixed.nii", scan_of(t1, pose({0, 0, 0}, {0, 0, 0}), {60, 72, 60}, 3, 3));
  }

  nlohmann::json align(const io::Volume& moving, const std::string& flags = "") const {
    io::save_nifti(*this / "moving.nii", moving);
    return nlohmann::json::parse(run("weft-align fixed.nii moving.nii -o aligned.nii --json " + flags));
  }

  const io::Volume t1 = load_template("ch2"), t2 = {other_contrast(t1.data), t1.affine};
};

}  // namespace

TEST_CASE("weft-align finds a head of another contrast, 40 degrees away, with no flags") {
  const Heads heads;
  const Tensor truth = pose({0.4, -0.3, 0.5}, {12, -9, 8});
  const nlohmann::json result = heads.align(scan_of(heads.t2, truth, {60, 72, 60}, 3, 3));
  CHECK(error_of(result, truth) < 1);
  CHECK(result.at("model") == "rigid");
  CHECK(result.at("metric") == "mi");
  CHECK(result.at("plausible") == true);
}

TEST_CASE("weft-align places slabs of thick slices") {
  const Heads heads;
  const Tensor far = pose({0.2, 0.1, -0.15}, {10, -10, 5}), near = pose({0.04, 0.04, 0}, {2, -2, 1});
  CHECK(error_of(heads.align(scan_of(heads.t2, far, {12, 110, 100}, 2, 5)), far) < 1);
  CHECK(error_of(heads.align(scan_of(heads.t1, near, {6, 110, 100}, 2, 5)), near) < 1);
}

TEST_CASE("weft-align does not enlarge a stripped brain to fill a scalp") {
  const Heads heads;
  const Tensor truth = pose({0.3, 0.2, -0.3}, {10, 5, -12});
  const io::Volume brain = load_template("ch2bet");
  const nlohmann::json result = heads.align(scan_of(brain, truth, {70, 80, 70}, 3, 3));
  CHECK(error_of(result, truth) < 1);
  CHECK(result.at("model") == "rigid");
}

TEST_CASE("weft-align trusts a head of another contrast that is rightly scaled by 0.83") {
  const Heads heads;
  const Tensor truth = homogeneous(0.83 * eye(3, 4));
  const nlohmann::json result = heads.align(scan_of(heads.t2, truth, {60, 72, 60}, 2.5, 2.5));
  CHECK(error_of(result, truth) < 1.5);
  CHECK(result.at("model") == "affine");
}

TEST_CASE("weft-align fits within a thin mask") {
  const Heads heads;
  const Tensor truth = pose({0.04, 0.04, 0}, {2, -2, 1});
  const io::Volume mask = scan_of(heads.t1, pose({0, 0, 0}, {0, 0, 0}), {4, 72, 60}, 3, 3);
  io::save_nifti(heads / "mask.nii", {ones_like(mask.data), mask.affine});
  CHECK(error_of(heads.align(scan_of(heads.t1, truth, {60, 72, 60}, 3, 3), "--fixed-mask mask.nii"), truth) < 1);
}

TEST_CASE("weft-align warns of a fit that cannot be right, and exits with 2") {
  const Heads heads;
  const io::Volume scan = scan_of(heads.t2, pose({0, 0, 1}, {0, 0, 0}), {60, 72, 60}, 3, 3);
  io::save_nifti(heads / "turned.nii", scan);
  io::save_nifti(heads / "noise.nii", {gaussian_blur(rand(scan.data.shape()), 2), scan.affine});
  for (const std::string arguments : {"turned.nii --model translation", "noise.nii --model rigid --no-search"}) {
    CAPTURE(arguments);
    const Workspace::Outcome outcome = heads.execute("weft-align fixed.nii -o aligned.nii " + arguments);
    CHECK(outcome.status == 2);
    CHECK(outcome.errors.starts_with("warning: "));
  }
}

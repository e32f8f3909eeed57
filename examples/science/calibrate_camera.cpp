// Calibrates a camera from six views of a board, by Levenberg-Marquardt. Writes calibrate_camera.png.
#include <iostream>

#include <weft/weft.hpp>

#include "support/plot.hpp"
#include "support/run_main.hpp"

using namespace weft;

namespace {

constexpr std::int64_t views = 6;

/// The corners of the board, [1, 54, 3].
Tensor board() {
  const Tensors grid = meshgrid({arange(-2.5, 3, 1, DType::f64), arange(-4, 5, 1, DType::f64)});
  return reshape(stack({grid[1], grid[0], zeros_like(grid[0])}, -1), {1, -1, 3});
}

/// Cayley's rotations [views, 3, 3], of three numbers each.
Tensor rotations(const Tensor& turns) {
  const Tensor generators = tensor({0, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0, 1, 0, 0, 0, -1, 0, 0, 0, -1, 0, 1, 0, 0, 0, 0, 0},
                                   {3, 3, 3}, DType::f64);
  const Tensor skew = einsum("vk,kij->vij", {turns, generators}), identity = eye(3, 3, DType::f64);
  return identity + 2 * (skew + matmul(skew, skew)) / (1 + sum(square(turns), 1))[{Slice(), new_axis, new_axis}];
}

/// The unknowns are the focal length, the centre, the radial distortion, and then each view's turn and shift.
Tensor corners_seen(const Tensor& unknowns) {
  const Tensor poses = reshape(unknowns[Slice(4)], {views, 6});
  const Tensor points =
      matmul(board(), transpose(rotations(poses[{Slice(), Slice(0, 3)}]))) + poses[{Slice(), new_axis, Slice(3)}];
  const Tensor flat = points[{ellipsis, Slice(0, 2)}] / points[{ellipsis, Slice(2)}];
  return reshape(unknowns[0] * flat * (1 + unknowns[3] * sum(square(flat), -1, true)) + unknowns[Slice(1, 3)], {-1, 2});
}

Tensor fitted(Tensor unknowns, const Function& errors) {
  double damping = 1e-2;
  for (int step = 0; step < 40; ++step) {
    const Tensor now = errors({unknowns}), slopes = jacobian(errors, {unknowns})[0],
                 curvature = matmul(transpose(slopes), slopes);
    const Tensor trial =
        detach(unknowns - solve(curvature + damping * diag_embed(diagonal(curvature)), matmul(now, slopes)));
    eval(trial);
    const bool is_better = (norm(errors({trial})) < norm(now)).item<bool>();
    if (is_better) unknowns = trial;
    damping *= is_better ? 0.3 : 4;
  }
  return unknowns;
}

}  // namespace

int main() {
  return example::run_main("calibrate_camera", [] {
    manual_seed(0);
    const Tensor facing = repeat(tensor({0, 0, 0, 0, 0, 14}, 6, DType::f64), views);
    const Tensor moved = facing + randn_like(facing) * repeat(tensor({0.2, 0.2, 0.1, 1.5, 1, 1}, 6), views);
    const Tensor truth = concat({tensor({520, 330, 235, -0.2}, 4, DType::f64), moved});
    const Tensor seen = corners_seen(truth) + 0.2 * randn({views * 54, 2}, DType::f64);
    eval(seen);

    const Function errors = [&](const Tensors& in) { return flatten(corners_seen(in[0]) - seen); };
    const Tensor found = fitted(concat({tensor({400, 320, 240, 0}, 4, DType::f64), facing}), errors);
    std::cout << "focal length, centre and distortion: " << found[Slice(0, 4)] << "\ntruly: " << truth[Slice(0, 4)]
              << "\npixels of error: " << sqrt(mean(square(errors({found})))) << '\n';
    const Tensor picture = example::with_dots(ones({1, 3, 480, 640}), seen, 4, tensor({0.6, 0.8, 1}, 3));
    io::save_image("calibrate_camera.png", example::with_dots(picture, corners_seen(found), 1.5, zeros(3)));
    return 0;
  });
}

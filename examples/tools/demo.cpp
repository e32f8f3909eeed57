// Warps a photograph by a known transform and recovers that from the pixels, with each form of the sampler.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include "align/align.hpp"
#include "align/preview.hpp"
#include "support/run_main.hpp"

namespace {

using namespace align;

constexpr double tolerance = 0.1;  // In pixels.

Matrix known_transform(const Grid& grid) {
  const Matrix centre = translation(grid.centre());
  return translation({12, -9, 0}) * centre * rotation(10) * scaling(1.08, 2) * inverse(centre);
}

double corner_error(const Matrix& found, const Matrix& truth, const Grid& grid) {
  double worst = 0;
  for (const double x : {0.0, grid.along(0) - 1.0}) {
    for (const double y : {0.0, grid.along(1) - 1.0}) {
      const Point a = found({x, y, 0}), b = truth({x, y, 0});
      worst = std::max(worst, std::hypot(a[0] - b[0], a[1] - b[1]));
    }
  }
  return worst;
}

void run_demo(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  const Scan fixed = load_scan(WEFT_EXAMPLE_IMAGES "/camera.png");
  const Matrix truth = known_transform(fixed.grid);
  const Scan moving = warp(fixed, {fixed.grid, inverse(truth)});
  weft::eval({moving.data});

  std::printf("A 512 x 512 photograph is turned by 10 degrees, scaled by 8%% and shifted by 15 px.\n");
  std::printf("Gradient descent finds the transform again. Steps are timed at full size.\n\n");
  std::printf("%-10s %14s %15s %20s %13s\n", "sampler", "corner error", "time per step", "kernels (native)",
              "peak memory");
  Transform found;
  double worst = 0;
  for (const weft::Impl impl : {weft::Impl::fused, weft::Impl::composed}) {
    weft::reset_peak_bytes();
    const Alignment result = align_scans(fixed, moving, {.metric = Metric::mse, .impl = impl});
    const double error = corner_error(result.transform.matrix, truth, fixed.grid);
    const StepCost& step = result.step_cost;
    std::printf("%-10s %11.4f px %12.2f ms %15.0f (%2.0f) %10.1f MB\n",
                impl == weft::Impl::fused ? "fused" : "composed", error, step.milliseconds, step.kernels,
                step.native_kernels, weft::stats().peak_bytes / 1e6);
    found = result.transform;
    worst = std::max(worst, error);
  }

  const std::filesystem::path picture = folder / "demo.png";
  weft::io::save_image(picture, preview(fixed, moving, found, 256));
  std::printf("\nBefore and after: %s\n", picture.c_str());
  if (worst > tolerance) throw weft::Error("a corner is off by more than 0.1 px");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("weft-demo", [&] {
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) throw weft::Error("usage: weft-demo [OUTPUT_DIR]");
    run_demo(argc == 2 ? argv[1] : "out");
    return 0;
  });
}

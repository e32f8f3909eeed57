// The work of camera.py.
#include "bench/passes.hpp"

namespace weft::bench {
namespace {

Tensor counting_along(const Shape& shape, int axis) {
  std::vector<std::int64_t> line(shape.size() - axis, 1);
  line[0] = shape[axis];
  return reshape(arange(shape[axis], DType::f64), line);
}

Tensor frames_of(const Shape& shape, DType dtype) {
  const auto along = [&](int axis) { return counting_along(shape, axis); };
  return cast(round(128 + 100 * sin(0.05 * along(2) + along(3) + along(0)) * cos(0.07 * along(1))), dtype);
}

Tensor wavy_map(const Shape& size) {
  const Tensor y = counting_along(size, 0), x = counting_along(size, 1);
  return cast(unsqueeze(stack({x + 8 * sin(y / 50), y + 8 * cos(x / 70)}, -1), 0), DType::f32);
}

}  // namespace

Pass camera_pass(const cases::Case& workload) {
  const std::string task = workload.options.at("task");
  const DType dtype = workload.options.at("dtype") == "u8" ? DType::u8 : DType::f32;
  const Shape size = workload.list("size");
  const Tensor frames = frames_of(workload.list("frames"), dtype), mean = tensor({123.7, 116.3, 103.5}, {3}),
               places = task == "remap" ? wavy_map(size) : unsqueeze(workload.arrays.at("in0"), 0);
  eval({frames, places});
  const SampleOptions warping = {
      .mode = cases::sample_options(workload).mode, .coords = Coords::pixel, .layout = Layout::channels_last};
  // This is what OpenCV calls nearest.
  const ResizeOptions resizing = {.mode = warping.mode,
                                  .align = warping.mode == Mode::nearest ? Align::asymmetric : Align::half_pixel,
                                  .layout = Layout::channels_last};
  const auto run = [=]() -> Tensors {
    if (task == "blob") {
      const std::int64_t side = frames.size(1), left = (frames.size(2) - side) / 2;
      return {permute((resize(slice(frames, 2, left, left + side), size, resizing) - mean) * 0.0175, {0, 3, 1, 2})};
    }
    const Tensor result = task == "resize" || task == "halve" ? resize(frames, size, resizing)
                          : task == "remap"                   ? grid_sample(frames, places, warping)
                                                              : affine_sample(frames, places, size, warping);
    return {result.dtype() == dtype ? result : cast(round(result), dtype)};
  };
  return {"forward", [=] { return Tensors{frames, places}; }, run, run};
}

}  // namespace weft::bench

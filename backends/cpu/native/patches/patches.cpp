// extract_patches and fold, each of which is the other's gradient.
#include <algorithm>
#include <cstring>

#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/patches/patch_mover.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// In windows or pixels. Channels first, a smaller box would make short runs however many elements it has.
constexpr int64_t smallest_box = 1024;

/// Tasks own their destination: some planes, and in them a box of windows to extract or of pixels to fold into.
plan::Launch prepare_patches(const Windows& windows, Layout layout, const plan::TensorType& image_type, bool folds) {
  const detail::ImageShape image = detail::image_shape(image_type.shape, layout);
  const bool is_last = layout == Layout::channels_last;
  const int64_t channels = is_last ? image.channels : 1;
  const int64_t planes = image.batch * image.channels / channels;
  const int64_t element_bytes = detail::size_of(image_type.dtype);
  const int64_t pixel_bytes = channels * element_bytes;
  const int64_t window_size = windows.total(&WindowAxis::window);
  const Box all_pixels = whole_box(windows, &WindowAxis::size);
  const Box all_windows = whole_box(windows, &WindowAxis::count);

  const int64_t plane_elements = channels * std::max(window_size * volume(all_windows), folds ? volume(all_pixels) : 0);
  constexpr int64_t task_elements = items_per_task(element_cycles);
  const int64_t planes_in_task = is_last ? 1 : std::max<int64_t>(task_elements / plane_elements, 1);
  const Box& destination = folds ? all_pixels : all_windows;
  const int64_t fewest = is_last ? 1 : smallest_box;
  const BoxCutter boxes(destination,
                        std::max(divide_up(volume(destination), divide_up(plane_elements, task_elements)), fewest));
  const PatchMover mover(windows, image_type.dtype, layout, channels);

  return {[=](const plan::Bindings& bindings) {
    auto* const input = bindings.inputs.back()->as<std::byte>();
    auto* const output = bindings.outputs[0]->as<std::byte>();
    parallel_for(divide_up(planes, planes_in_task) * boxes.count(), [&](int64_t task) {
      const int64_t plane = task / boxes.count() * planes_in_task;
      const int64_t count = std::min(planes_in_task, planes - plane);
      const Box box = boxes[task % boxes.count()];
      const int64_t image_start = plane * volume(all_pixels) * pixel_bytes;
      const int64_t patch_start = plane * window_size * volume(all_windows) * pixel_bytes;
      if (folds) {
        // Several planes share a task only when they are whole, so this is one run.
        std::memset(output + image_start + start_of(box, all_pixels) * pixel_bytes, 0,
                    count * volume(box) * pixel_bytes);
        mover.fold({count, all_windows, volume(all_windows)}, box, input + patch_start, output + image_start);
      } else {
        const int64_t box_start = start_of(box, all_windows) * (is_last ? window_size : 1) * pixel_bytes;
        mover.extract({count, box, volume(all_windows)}, input + image_start, output + patch_start + box_start);
      }
    });
  }};
}

}  // namespace

plan::Launch prepare_extract_patches(const plan::NativeRequest& request) {
  const auto& op = static_cast<const detail::ExtractPatches&>(*request.definition);
  return prepare_patches(op.windows, op.layout, request.inputs[0], !request.wrt.empty());
}

plan::Launch prepare_fold(const plan::NativeRequest& request) {
  const auto& op = static_cast<const detail::Fold&>(*request.definition);
  return prepare_patches(op.windows, op.layout, request.result, request.wrt.empty());
}

}  // namespace weft::cpu

// What the ways of running a convolution share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backends/cpu/native/boxes.hpp"
#include "backends/cpu/native/conv/ending.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "backends/plan/device.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::cpu {

/// For each image and group, result [filters, windows] = weight [filters, depth] x patches [depth, windows].
struct ConvProblem {
  explicit ConvProblem(const plan::NativeRequest& request)
      : ConvProblem(request, static_cast<const detail::Convolution&>(*request.definition)) {}
  ConvProblem(const plan::NativeRequest& request, const detail::Convolution& conv)
      : windows(conv.windows),
        all_pixels(whole_box(windows, &WindowAxis::size)),
        all_windows(whole_box(windows, &WindowAxis::count)),
        dtype(request.result.dtype),
        batch(request.result.shape[0]),
        groups(conv.groups),
        channels(request.inputs[1].shape[1]),
        filters(request.inputs[1].shape[0] / groups),
        depth(channels * windows.total(&WindowAxis::window)),
        allows_winograd(conv.allows_winograd),
        has_channels_last(conv.layout == Layout::channels_last),
        keeps_weight(conv.keeps_weight),
        rounds(request.rounds && dtype == DType::f32) {}

  /// If so, the image is its own patch matrix.
  bool is_pointwise() const {
    return std::ranges::all_of(windows.axes, [](const WindowAxis& axis) {
      return axis.window == 1 && axis.stride == 1 && axis.count == axis.size;
    });
  }

  /// Of one window of one group: moving its patch, and its products.
  Cycles window_cycles() const { return cycles_of(depth, element_cycles + cycles_of(filters, product_cycles)); }
  /// Of the result, or of either gradient.
  Cycles cycles() const { return cycles_of(batch * groups * volume(all_windows), window_cycles()); }
  /// Of one more partial sum of the weight's gradient.
  Cycles partial_sum_cycles() const { return cycles_of(groups * filters * depth, private_element_cycles); }

  Windows windows;
  Box all_pixels, all_windows;
  DType dtype;
  std::int64_t batch, groups;
  std::int64_t channels, filters, depth;  ///< Of one group.
  bool allows_winograd, has_channels_last, keeps_weight, rounds;
};

/// Every sum of an offset from `outer` and a multiple of `step`, in row-major order.
inline std::vector<std::int64_t> spread(const std::vector<std::int64_t>& outer, std::int64_t count, std::int64_t step) {
  std::vector<std::int64_t> offsets(outer.size() * count);
  auto next = offsets.begin();
  for (const std::int64_t offset : outer) {
    for (std::int64_t i = 0; i < count; ++i) *next++ = offset + i * step;
  }
  return offsets;
}

/// The buffers of a launch. What it neither reads nor writes is nullptr.
template <class T>
struct ConvBuffers {
  ConvBuffers(const plan::Bindings& bindings, const detail::List<int>& wrt)
      : image(bindings.inputs[0]->as<T>()), weight(bindings.inputs[1]->as<T>()), weight_buffer(bindings.inputs[1]) {
    if (wrt.empty()) {
      result = bindings.outputs[0]->as<T>();
      const auto more = bindings.inputs.subspan(2);
      if (!more.empty()) ending = {more[0]->as<float>(), more[0]->bytes() / std::int64_t{5 * sizeof(float)}};
      if (more.size() > 1) ending.residual = more[1]->as<float>();
      return;
    }
    cotangent = bindings.inputs[2]->as<T>();
    if (wrt.front() == 0) image_gradient = bindings.outputs.front()->as<T>();
    if (wrt.back() == 1) weight_gradient = bindings.outputs.back()->as<T>();
  }

  const T *image, *weight, *cotangent = nullptr;
  T *result = nullptr, *image_gradient = nullptr, *weight_gradient = nullptr;
  plan::Buffer* weight_buffer;
  Ending ending;
};

}  // namespace weft::cpu

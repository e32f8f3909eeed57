// What the ways of running a convolution share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backends/cpu/native/boxes.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "backends/plan/device.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::cpu {

/// For each image and group, result [filters, windows] = weight [filters, depth] x patches [depth, windows].
struct ConvProblem {
  explicit ConvProblem(const plan::NativeRequest& request)
      : windows(static_cast<const detail::Convolution&>(*request.definition).windows),
        all_pixels(whole_box(windows, &WindowAxis::size)),
        all_windows(whole_box(windows, &WindowAxis::count)),
        dtype(request.result.dtype),
        batch(request.result.shape[0]),
        groups(static_cast<const detail::Convolution&>(*request.definition).groups),
        channels(request.inputs[1].shape[1]),
        filters(request.inputs[1].shape[0] / groups),
        depth(channels * windows.total(&WindowAxis::window)),
        allows_winograd(static_cast<const detail::Convolution&>(*request.definition).allows_winograd) {}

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
  bool allows_winograd;
};

/// The buffers of a launch. What it neither reads nor writes is nullptr.
template <class T>
struct ConvBuffers {
  ConvBuffers(const plan::Bindings& bindings, const detail::List<int>& wrt)
      : image(bindings.inputs[0]->as<T>()), weight(bindings.inputs[1]->as<T>()) {
    if (wrt.empty()) {
      result = bindings.outputs[0]->as<T>();
      return;
    }
    cotangent = bindings.inputs[2]->as<T>();
    if (wrt.front() == 0) image_gradient = bindings.outputs.front()->as<T>();
    if (wrt.back() == 1) weight_gradient = bindings.outputs.back()->as<T>();
  }

  const T *image, *weight, *cotangent = nullptr;
  T *result = nullptr, *image_gradient = nullptr, *weight_gradient = nullptr;
};

}  // namespace weft::cpu

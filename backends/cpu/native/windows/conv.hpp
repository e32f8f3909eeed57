// What the two ways of running a convolution share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backends/cpu/native/windows/boxes.hpp"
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
        depth(channels * windows.total(&WindowAxis::window)) {}

  Windows windows;
  Box all_pixels, all_windows;
  DType dtype;
  std::int64_t batch, groups;
  std::int64_t channels, filters, depth;  ///< Of one group.
};

/// The buffers of a launch. What it neither reads nor writes is nullptr.
template <class T>
struct ConvBuffers {
  ConvBuffers(const plan::Bindings& bindings, const std::vector<int>& wrt)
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

/// total = the sum, in order, of `count` arrays of `size` elements.
template <class T>
void sum_parts(const T* parts, std::int64_t count, std::int64_t size, T* total) {
  std::copy_n(parts, size, total);
  for (std::int64_t part = 1; part < count; ++part) {
    for (std::int64_t i = 0; i < size; ++i) total[i] += parts[part * size + i];
  }
}

/// Whether this is a batch of small f32 images, for which prepare_conv_across_batch is the faster way.
bool suits_conv_across_batch(const ConvProblem& problem);
plan::Launch prepare_conv_across_batch(const ConvProblem& problem, const std::vector<int>& wrt);

}  // namespace weft::cpu

// A convolution and its image's gradient as one kind of work, which the direct and the Winograd kernels both do.
#pragma once

#include <array>
#include <vector>

#include "backends/cpu/native/conv/problem.hpp"

namespace weft::cpu {

/// first, first + step, and so on.
struct Progression {
  std::int64_t first = 0, step = 1;
};

/// Slides filters over a source [batch, groups * channels, *size], and writes a target [batch, groups * filters, ...].
struct Correlation {
  Windows windows;  ///< Over the source.
  std::int64_t batch, groups, channels, filters;
  /// Along each axis: the target's size, where the windows' results go in it, and the weight's taps that they use.
  std::array<std::int64_t, 3> target_size;
  std::array<Progression, 3> places = {}, taps = {};
  /// In the weight.
  std::int64_t filter_stride, channel_stride;
  bool has_channels_last;  ///< In the source and the target.

  /// Of a channel's pixel in the source, and of a filter's in the target.
  std::int64_t source_index(std::int64_t image, std::int64_t channel, std::int64_t pixel) const {
    return image * channels * source_plane() +
           (has_channels_last ? pixel * channels + channel : channel * source_plane() + pixel);
  }
  std::int64_t target_index(std::int64_t image, std::int64_t filter, std::int64_t pixel) const {
    return image * filters * target_plane() +
           (has_channels_last ? pixel * filters + filter : filter * target_plane() + pixel);
  }
  std::int64_t depth() const { return channels * windows.total(&WindowAxis::window); }
  std::int64_t source_plane() const { return windows.total(&WindowAxis::size); }
  std::int64_t target_plane() const { return target_size[0] * target_size[1] * target_size[2]; }
  Cycles cycles() const {
    return cycles_of(
        batch * groups * windows.total(&WindowAxis::count),
        cycles_of(depth(), cycles_of(filters, product_cycles)) + cycles_of(channels + filters, 2 * element_cycles));
  }
};

Correlation result_as_correlation(const ConvProblem& problem);

/// The cotangent is the source, and the weight is mirrored. There is one for each pixel of a stride's cell: at stride 2
/// with three taps, even pixels get only tap 1, and odd ones taps 2 and 0. One with an empty window gives zeros.
std::vector<Correlation> image_gradient_as_correlations(const ConvProblem& problem);

/// The taps that `work` uses, as [groups, filters, depth].
void gather_weight(const ConvProblem& problem, const Correlation& work, const float* weight, float* to);

/// Makes the image's gradient by correlate(phase, its dense weight), for each of those. Returns false, and does
/// nothing, if a weight is not finite: it would meet the zeros around the cotangent.
bool for_each_phase(const ConvProblem& problem, const ConvBuffers<float>& buffers,
                    const std::function<void(const Correlation&, const float*)>& correlate);

bool are_finite(std::span<const float> values);

}  // namespace weft::cpu

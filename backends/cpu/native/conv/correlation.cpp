#include "backends/cpu/native/conv/correlation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/tasks/partial_results.hpp"

namespace weft::cpu {
namespace {

using std::int64_t;

// Pixel `phase + j * stride` is element k of window j + (phase + before - k * dilation) / stride, where that divides.
void mirror_axis(const WindowAxis& axis, int64_t phase, int i, Correlation& mirrored) {
  const int64_t common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  const auto distance = [&](int64_t k) { return phase + axis.before - k * axis.dilation; };
  int64_t last = axis.window - 1;
  while (last >= 0 && distance(last) % axis.stride != 0) --last;
  mirrored.windows.axes[i] = {.size = axis.count,
                              .count = detail::divide_up(axis.size - phase, axis.stride),
                              .window = last < 0 ? 0 : last / period + 1,
                              .dilation = axis.dilation / common,
                              .before = -distance(last) / axis.stride};
  mirrored.target_size[i] = axis.size;
  mirrored.places[i] = {phase, axis.stride};
  mirrored.taps[i] = {last, -period};
}

}  // namespace

Correlation result_as_correlation(const ConvProblem& problem) {
  const auto& axes = problem.windows.axes;
  return {.windows = problem.windows,
          .batch = problem.batch,
          .groups = problem.groups,
          .channels = problem.channels,
          .filters = problem.filters,
          .target_size = {axes[0].count, axes[1].count, axes[2].count},
          .filter_stride = problem.depth,
          .channel_stride = problem.depth / problem.channels,
          .has_channels_last = problem.has_channels_last};
}

std::vector<Correlation> image_gradient_as_correlations(const ConvProblem& problem) {
  Correlation swapped = result_as_correlation(problem);
  std::swap(swapped.channels, swapped.filters);
  std::swap(swapped.channel_stride, swapped.filter_stride);
  std::vector<Correlation> all = {swapped};
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = problem.windows.axes[i];
    std::vector<Correlation> finer;
    for (const Correlation& coarse : all) {
      for (int64_t phase = 0; phase < std::min(axis.stride, axis.size); ++phase) {
        mirror_axis(axis, phase, i, finer.emplace_back(coarse));
      }
    }
    all = std::move(finer);
  }
  return all;
}

void gather_weight(const ConvProblem& problem, const Correlation& work, const float* weight, float* to) {
  std::vector<int64_t> taps = {0};
  for (int i = 0; i < 3; ++i) {
    std::vector<int64_t> finer;
    for (const int64_t outer : taps) {
      for (int64_t k = 0; k < work.windows.axes[i].window; ++k) {
        finer.push_back(outer * problem.windows.axes[i].window + work.taps[i].first + k * work.taps[i].step);
      }
    }
    taps = std::move(finer);
  }
  parallel_for(work.groups * work.filters, cycles_of(work.depth(), 3 * element_cycles), [&](Interval own) {
    float* next = to + own.first * work.depth();
    for (int64_t row = own.first; row < own.last; ++row) {
      const float* from =
          weight + row / work.filters * problem.filters * problem.depth + row % work.filters * work.filter_stride;
      for (int64_t channel = 0; channel < work.channels; ++channel, from += work.channel_stride) {
        for (const int64_t tap : taps) *next++ = from[tap];
      }
    }
  });
}

bool are_finite(std::span<const float> values) {
  return std::ranges::count_if(values, [](float value) { return !std::isfinite(value); }) == 0;
}

bool for_each_phase(const ConvProblem& problem, const ConvBuffers<float>& buffers,
                    const std::function<void(const Correlation&, const float*)>& correlate) {
  const int64_t weights = problem.groups * problem.filters * problem.depth;
  if (!are_finite({buffers.weight, static_cast<std::size_t>(weights)})) return false;
  const std::vector<Correlation> phases = image_gradient_as_correlations(problem);
  if (std::ranges::count(phases, 0, &Correlation::depth) > 0) {
    clear_in_parallel(buffers.image_gradient, problem.batch * problem.groups * problem.channels *
                                                  volume(problem.all_pixels) * int64_t{sizeof(float)});
  }
  plan::Buffer mirrored(weights * int64_t{sizeof(float)});
  for (const Correlation& phase : phases) {
    if (phase.depth() == 0) continue;
    gather_weight(problem, phase, buffers.weight, mirrored.as<float>());
    correlate(phase, mirrored.as<float>());
  }
  return true;
}

}  // namespace weft::cpu

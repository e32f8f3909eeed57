#include "backends/cpu/native/conv/listed_windows.hpp"

#include <algorithm>

#include "backends/cpu/products/gemm.hpp"
#include "backends/cpu/products/loops.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Windows in one product: enough to repay packing the weight.
constexpr int64_t window_block = 8 * block_rows;
/// Channels of the weight's gradient that one task adds up.
constexpr int64_t channel_share = 16;
/// Copying one element, apart from its neighbours.
constexpr Cycles lone_element_cycles = 2;

std::span<const int64_t> block_in(std::span<const int64_t> windows, int64_t block) {
  return windows.subspan(block * window_block, std::min(window_block, std::ssize(windows) - block * window_block));
}

/// [windows, channels * taps].
void gather_patches(const Correlation& work, std::span<const int64_t> windows, Interval channels, const float* source,
                    float* patches) {
  const int64_t taps = work.windows.total(&WindowAxis::window), plane = work.source_index(0, 1, 0);
  for (const int64_t window : windows) {
    const float* const image = source + work.source_index(window / work.target_plane(), channels.first, 0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      int64_t pixel = 0;
      bool is_inside = true;
      for (int64_t i = 2, place = window, rest = tap, stride = work.source_index(0, 0, 1); i >= 0; --i) {
        const WindowAxis& axis = work.windows.axes[i];
        const int64_t position = axis.position(place % axis.count, rest % axis.window);
        is_inside = is_inside && position >= 0 && position < axis.size;
        pixel += position * stride;
        place /= axis.count, rest /= axis.window, stride *= axis.size;
      }
      for (int64_t channel = 0; channel < length(channels); ++channel)
        patches[channel * taps + tap] = is_inside ? image[channel * plane + pixel] : 0;
    }
    patches += length(channels) * taps;
  }
}

/// Calls visit(its place in [windows, filters], its place in the target) for each result.
template <class Visit>
void for_each_result(const Correlation& work, std::span<const int64_t> windows, const Visit& visit) {
  const int64_t plane = work.target_plane(), step = work.target_index(0, 1, 0);
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    const int64_t first = work.target_index(windows[i] / plane, 0, windows[i] % plane);
    for (int64_t filter = 0; filter < work.filters; ++filter) visit(i * work.filters + filter, first + filter * step);
  }
}

float ended(const Ending& ending, float sum, int64_t filter, int64_t element) {
  if (ending.terms == nullptr) return sum;
  const auto term = [&](int i) { return ending.terms[i * ending.filters + filter]; };
  const float x = (sum - term(0)) * term(1) + term(2) + (ending.residual != nullptr ? ending.residual[element] : 0);
  return std::min(std::max(x, term(3)), term(4));
}

}  // namespace

Cycles ListedWindows::cycles() const {
  return cycles_of(std::ssize(windows) * work.depth(), lone_element_cycles + cycles_of(work.filters, product_cycles));
}

void ListedWindows::correlate(const float* source, const float* weight, float* target, const Ending& ending) const {
  const int64_t blocks = divide_up(std::ssize(windows), window_block), depth = work.depth();
  parallel_for(blocks, cycles() / static_cast<double>(blocks), [&](Interval own) {
    plan::Buffer memory(window_block * (depth + work.filters) * int64_t{sizeof(float)});
    float *const patches = memory.as<float>(), *const results = patches + window_block * depth;
    for (int64_t block = own.first; block < own.last; ++block) {
      const std::span some = block_in(windows, block);
      gather_patches(work, some, {0, work.channels}, source, patches);
      multiply(Gemm<float>{
          std::ssize(some), work.filters, depth, {patches, depth}, {weight, 1, depth}, results, work.filters});
      for_each_result(work, some, [&](int64_t from, int64_t to) {
        target[to] = ended(ending, results[from], from % work.filters, to);
      });
    }
  });
}

void ListedWindows::clear(float* target) const {
  for_each_result(work, windows, [&](int64_t, int64_t at) { target[at] = 0; });
}

void ListedWindows::add_weight_gradient(const float* source, const float* cotangent, float* gradient) const {
  plan::Buffer listed(std::ssize(windows) * work.filters * int64_t{sizeof(float)});
  for_each_result(work, windows, [&](int64_t to, int64_t from) { listed.as<float>()[to] = cotangent[from]; });
  const int64_t shares = divide_up(work.channels, channel_share), taps = work.channel_stride;
  parallel_for(shares, cycles() / static_cast<double>(shares), [&](Interval own) {
    plan::Buffer patches(window_block * channel_share * taps * int64_t{sizeof(float)});
    for (int64_t share = own.first; share < own.last; ++share) {
      const Interval channels = piece_of(work.channels, shares, share);
      const int64_t terms = length(channels) * taps;
      for (int64_t block = 0; block * window_block < std::ssize(windows); ++block) {
        const std::span some = block_in(windows, block);
        gather_patches(work, some, channels, source, patches.as<float>());
        const MatrixView<float> slopes = {listed.as<float>() + block * window_block * work.filters, 1, work.filters};
        multiply(Gemm<float>{work.filters,
                             terms,
                             std::ssize(some),
                             slopes,
                             {patches.as<float>(), terms},
                             gradient + channels.first * taps,
                             work.depth(),
                             true});
      }
    }
  });
}

}  // namespace weft::cpu

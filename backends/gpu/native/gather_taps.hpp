// The kernel behind resize, the separable filters and fold, and behind their gradients. It needs no atomics.
#pragma once

#include <span>

#include "backends/gpu/recipe.hpp"
#include "ops/windows/taps.hpp"

namespace weft::gpu {

/// How many planes a thread of the kernels for windows serves.
inline constexpr std::int64_t planes_per_thread = 4;

/// Maps [planes, input_size, inner] to [planes, *outputs of the axes, inner].
struct TapPass {
  enum Combine : std::uint8_t { pick, add, weigh };
  Combine combine;  ///< `pick` copies a row's only tap; only `weigh` reads the weights.
  DType dtype;
  std::int64_t planes, input_size, inner;
  /// Slowest first. A tap's position in `input_size` is the sum of its index on every axis.
  std::span<const detail::TapTable> axes;
};

void add_pass(Recipe& recipe, const TapPass& pass, Slot input, Slot output);

}  // namespace weft::gpu

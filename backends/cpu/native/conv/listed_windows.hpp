// A correlation of one group at a few scattered windows, as products with their patches.
#pragma once

#include <span>

#include "backends/cpu/native/conv/correlation.hpp"

namespace weft::cpu {

struct ListedWindows {
  Cycles cycles() const;

  /// Overwrites their results. `weight` is dense: [filters, depth].
  void correlate(const float* source, const float* weight, float* target, const Ending& ending) const;
  /// Sets their results to 0.
  void clear(float* target) const;
  /// Adds their terms to the weight's gradient.
  void add_weight_gradient(const float* source, const float* cotangent, float* gradient) const;

  const Correlation& work;
  std::span<const std::int64_t> windows;  ///< Each is image * target_plane + pixel.
};

}  // namespace weft::cpu

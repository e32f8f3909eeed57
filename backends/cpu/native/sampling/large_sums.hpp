// Many additions to one f32 lose their low bits, as when a million samples beyond the border all read its corner.
// So now and then one sample's pixels are looked at, and a sum that has grown far beyond what is being added is moved
// aside into an f64. The more samples a pixel takes, the sooner it is met.
#pragma once

#include <unordered_map>

#include "backends/cpu/native/sampling/launch.hpp"

namespace weft::cpu::sample {

/// For one task's part of an image's gradient.
class LargeSums {
 public:
  explicit LargeSums(const Sampling& sampling) : sampling_(sampling) {}

  /// Call it after each tile has been added to `channels`.
  void set_aside(const Tile& tile, const Channels& channels);
  /// Call it after the last.
  void put_back() const;

 private:
  const Sampling& sampling_;
  std::int64_t samples_ = 0, looks_ = 0;
  std::unordered_map<float*, double> sums_;
};

}  // namespace weft::cpu::sample

// Sampling that averages over each sample's footprint, from a pyramid.
//
// The steps from a sample to its neighbours span its footprint. The longest is its length, and the next its width.
// Level k of the pyramid has averaged over 2^k pixels, and is stored twice as finely, so that it can be interpolated.
// Three taps along the length each blend the two levels around the width: steps of 12 and 3 give a width of 4, a third
// of the length, and so three taps on level 2, about 4 pixels apart.
#pragma once

#include <memory>
#include <vector>

#include "ops/sampling/samplers.hpp"
#include "ops/windows/separable.hpp"

namespace weft::detail {

/// Inputs (image, positions, the sampler's result without antialias). That result stays where the warp does not shrink.
struct Antialias final : Definition {
  static constexpr int taps_along_length = 3;
  /// Rounding must not make a step of 1 look like shrinking. From here the filter fades in, over this much more.
  static constexpr double least_length = 1.01, fading_length = 1.0 / 16;
  /// The square of a step that is no step: to a position that is not finite.
  static constexpr double no_step = 1e18;

  explicit Antialias(std::shared_ptr<const SampleDefinition> sampler) : sampler(std::move(sampler)) {}

  std::string name() const override { return "antialias"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override { sampler->add_options(key); }
  bool is_per_sample() const override { return true; }

  std::shared_ptr<const SampleDefinition> sampler;
};

/// A level of the pyramid above the image itself.
struct PyramidLevel {
  int source;  ///< The level that the filter reads.
  Separable filter;
  Shape size;
};
/// Levels 1 and up, to one of a single pixel.
std::vector<PyramidLevel> pyramid_levels(const Shape& size, const SampleOptions& options);

}  // namespace weft::detail

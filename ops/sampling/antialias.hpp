// Sampling that averages over each sample's footprint, from a pyramid.
//
// The steps from a sample to its neighbours span its footprint. The longest is its length, and the next its width.
// Three taps along the length each blend the two levels of a pyramid around the width: steps of 12 and 3 give a width
// of 4, a third of the length, and so three taps on level 2, about 4 pixels apart.
//
// The pyramid blurs all axes alike, so it would blur one along which a flat footprint is thin. Where that is likely, it
// supplies only the least of the axes' widths, and the image is first blurred along each axis by what that one lacks.
#pragma once

#include <memory>

#include "ops/sampling/samplers.hpp"

namespace weft::detail {

/// Inputs (image, positions), with the image in the result's dtype. Where the warp does not shrink, the result is the
/// plain sampler's. That reads a third input if there is one, and else the image.
struct Antialias final : Definition {
  static constexpr int taps_along_length = 3;
  /// Rounding must not make a step of 1 look like shrinking. From here the filter fades in, over this much more.
  static constexpr double least_length = 1.01, fading_length = 1.0 / 16;
  /// The square of a step that is no step: to a position that is not finite.
  static constexpr double no_step = 1e18;

  Antialias(std::shared_ptr<const SampleDefinition> sampler, bool is_preblurred)
      : sampler(std::move(sampler)), is_preblurred(is_preblurred) {}

  std::string name() const override { return "antialias"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override {
    sampler->add_options(key);
    key.add(is_preblurred);
  }
  bool is_per_sample() const override { return true; }

  std::shared_ptr<const SampleDefinition> sampler;
  bool is_preblurred;
};

/// `coefficients` are a spline's, or nothing.
Tensor antialiased(const std::shared_ptr<const SampleDefinition>& sampler, const Tensor& image, const Tensor& positions,
                   const Tensor& coefficients, const TensorType& type);

}  // namespace weft::detail

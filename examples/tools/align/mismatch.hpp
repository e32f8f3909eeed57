#pragma once

#include "align/options.hpp"
#include "align/pyramid.hpp"

namespace align {

/// How unlike the fixed level a warped moving level is, over the pixels that both have.
class Mismatch {
 public:
  /// The overlap is taken once, from where the moving level lies now: a fit cannot gain by shrinking it.
  Mismatch(const Level& fixed, const weft::Tensor& warped_valid, Metric metric);

  /// Every metric is on about the scale of 1 - NCC, so that one stiffness suits them all.
  weft::Tensor operator()(const weft::Tensor& warped) const;
  /// The mean local NCC, from 0 to 1. It is squared, so inverted contrast counts as alike.
  weft::Tensor similarity(const weft::Tensor& warped) const;
  /// The mean local correlation, from -1 to 1.
  weft::Tensor signed_similarity(const weft::Tensor& warped) const;
  const weft::Tensor& overlap() const { return overlap_; }

 private:
  weft::Tensor standardised(const weft::Tensor& image) const;

  weft::Tensor fixed_, overlap_, area_, target_, weights_, total_texture_;
  Metric metric_;
};

}  // namespace align

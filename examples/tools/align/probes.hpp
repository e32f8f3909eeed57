// Mutual information from some thousands of points of one scan, which is as good as from all and many times as fast.
#pragma once

#include "align/descent.hpp"
#include "align/pyramid.hpp"

namespace align {

class Probes {
 public:
  /// About `count` points of `from`, to be looked up in `to`. Each theta is [N, D + 1, D + 1], between their pixels.
  Probes(Level from, Level to, std::int64_t count, int bins, weft::Impl impl);

  const Level& from() const { return from_; }
  const Level& to() const { return to_; }
  std::int64_t count() const { return values_.size(1); }

  /// [N], over the points that `to` covers. Which those are sends no gradient: a fit cannot gain by losing some.
  weft::Tensor information(const weft::Tensor& theta) const;
  /// [N]: that times the share of the points that are covered, so that poses of different overlap can be ranked.
  weft::Tensor score(const weft::Tensor& theta) const;
  /// The same from a plain histogram: rough, without a gradient, and far cheaper.
  weft::Tensor rough_score(const weft::Tensor& theta) const;

 private:
  struct Seen {
    weft::Tensor values, weights;  ///< [N, P]
  };
  Seen seen_under(const weft::Tensor& theta) const;
  weft::Tensor information_in(const Seen& seen) const;

  Level from_, to_;
  int bins_;
  weft::Impl impl_;
  weft::Tensor points_, values_;  ///< [1, D + 1, P] and [1, P].
};

}  // namespace align

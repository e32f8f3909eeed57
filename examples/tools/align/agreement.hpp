// Whether a pose is right. A fit raises the similarity even of unrelated scans, so that cannot tell. But it has only a
// few numbers to do so with: if each region is moved on its own, those of a wrong pose wander off, and those of a right
// one stay. Regions are compared by the directions of their edges, which all stains and modalities share.
#pragma once

#include "align/pyramid.hpp"

namespace align {

/// In pixels.
struct RegionTest {
  std::int64_t side, reach;  ///< Of a region, and of its shifts along each axis.
  double tolerance;          ///< A region stays if its best shift is no longer.
};

/// The share of the regions that stay, weighted by their edges. The three are [1, 1, *size].
double share_that_stays(const weft::Tensor& first, const weft::Tensor& second, const weft::Tensor& valid,
                        const RegionTest& test);
/// The mean of that at three resolutions: 1 for equal scans, and about 0.1 by chance.
double agreement_under(const Matrix& pose, const Pyramid& fixed, const Pyramid& moving, weft::Impl impl);

}  // namespace align

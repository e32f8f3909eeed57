// Whether a pose is right. A fit raises the similarity even of unrelated scans, so that cannot tell. But it has only a
// few numbers to do so with: if each region is moved on its own, those of a wrong pose wander off, and those of a right
// one stay. Regions are compared by the directions of their edges, which all stains and modalities share.
#pragma once

#include "align/pyramid.hpp"

namespace align {

struct Agreement {
  double share = 0;    ///< Of the regions that stay, weighted by their edges: 1 for equal scans, about 0.1 by chance.
  double regions = 0;  ///< How many of equal weight would say as much.
};

/// The mean of three resolutions.
Agreement agreement_under(const Matrix& pose, const Pyramid& fixed, const Pyramid& moving, weft::Impl impl);

}  // namespace align

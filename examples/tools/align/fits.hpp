// Refining a pose that is nearly right.
#pragma once

#include "align/align.hpp"

namespace align {

/// At one level, by the result's model and metric. Returns the loss that it reaches, which falls as the fit improves
/// and is above 0 only for ncc and mse.
double fit_matrix(const LevelPair& level, const Options& options, Alignment& result, example::Progress& progress);
/// At every level. It is the flow along a smooth velocity field, which keeps it from folding.
void fit_deformation(const std::vector<LevelPair>& levels, Options options, Alignment& result);

struct Likeness {
  double similarity, signed_similarity;  ///< See Mismatch.
};
Likeness likeness_under(const Matrix& matrix, const LevelPair& level, weft::Impl impl);

}  // namespace align

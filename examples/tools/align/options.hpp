#pragma once

#include <optional>

#include "align/matrix.hpp"

namespace align {

enum class Model { automatic, translation, rigid, similarity, affine, homography, deformable };
enum class Metric { automatic, mse, ncc, mi };

struct Options {
  Model model = Model::automatic;
  Metric metric = Metric::automatic;
  weft::Impl impl = weft::Impl::automatic;  ///< Of the sampler.
  int steps = 50;                           ///< At each level.
  double smoothness = 1;
  std::int64_t max_pixels = 1 << 20;  ///< Finer levels are left out.
  bool search = true;
  std::optional<Matrix> initial = {};  ///< Takes the search's place.
};

constexpr bool keeps_lengths(Model model) { return model == Model::translation || model == Model::rigid; }
constexpr bool keeps_angles(Model model) { return keeps_lengths(model) || model == Model::similarity; }

}  // namespace align

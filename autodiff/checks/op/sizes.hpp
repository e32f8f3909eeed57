// Inputs of other sizes, made from an example.
//
// Of x [2, 8, 8, 5] and w [5], the two axes of 5 are one dimension and change together, as do the two of 8. Since every
// input with an 8 has two, its first 8s and its second 8s are dimensions as well.
#pragma once

#include <vector>

#include <weft/tensor.hpp>

namespace weft::detail {

struct Dimension {
  struct Place {
    std::size_t input;
    int axis;
  };
  std::vector<Place> places;
  bool is_part;  ///< Of a dimension that has more axes of the same inputs.

  std::int64_t size_in(const Tensors& inputs) const { return inputs[places[0].input].size(places[0].axis); }
  bool is_even_in(const Tensors& inputs) const;
};

/// Leaves out the sizes 0 and 1, and those that are `fixed`.
std::vector<Dimension> dimensions_of(const Tensors& example, const std::vector<std::int64_t>& fixed);
/// Inputs whose shape changes get values drawn from their own: floats from between two of them, unless all are whole.
Tensors resized(const Tensors& inputs, const Dimension& dimension, std::int64_t size, std::uint64_t key);
/// With the dimension cut to the places from `start` up to `stop`.
Tensors cut(Tensors inputs, const Dimension& dimension, std::int64_t start, std::int64_t stop);

}  // namespace weft::detail

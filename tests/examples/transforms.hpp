// The entries of some transform files, for weft-align --apply.
#pragma once

#include "support/tensors.hpp"

namespace weft::test {

/// On a grid of 12 voxels a side, (x, y, z) goes to (1 - y, 2 + x, 3 + 2 z).
inline NamedTensors quarter_turn() {
  return {{"format_version", tensor({1}, {1}, DType::i64)},
          {"fixed_size", tensor({12, 12, 12}, {3}, DType::i64)},
          {"fixed_affine", eye(4, 4, DType::f64)},
          {"matrix", tensor({0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 2, 3, 0, 0, 0, 1}, {4, 4}, DType::f64)}};
}

/// In a row of three pixels, x goes to x + shift.
inline NamedTensors shift_in_picture(double shift) {
  return {{"format_version", tensor({1}, {1}, DType::i64)},
          {"fixed_size", tensor({3, 1}, {2}, DType::i64)},
          {"fixed_affine", eye(4, 4, DType::f64)},
          {"matrix", tensor({1, 0, shift, 0, 1, 0, 0, 0, 1}, {3, 3}, DType::f64)}};
}

}  // namespace weft::test

// A batch of matrix products whose operands need not lie in memory as matrices, so that a convolution stores no
// patches:
//
//   result[matrix, row, column] = the sum over steps of left[matrix, row, step] * right[matrix, step, column].
//
// Each of the four indices is a number with several digits. In a 1D convolution a column is (window, image), and a step
// is (tap, channel). The window moves along `right`'s axis by the stride and the tap by the dilation, and a position
// outside the axis reads 0. The image and the channel add to the offset.
#pragma once

#include <optional>

#include "backends/gpu/programs/stage.hpp"

namespace weft::gpu {

struct Product {
  struct Digit {
    std::int64_t size;
    /// What one more adds to each operand's offset. A spatial digit moves `right` and the result along its axis
    /// instead.
    std::int64_t left = 0, right = 0, result = 0;
  };
  /// Of the dense images in `right` or the result.
  struct Axis {
    std::int64_t size, start = 0;
  };
  struct Operand {
    Slot slot;
    std::int64_t count;             ///< Of its buffer's elements.
    bool lies_along_steps = false;  ///< Whether neighbouring steps are closer in memory than neighbouring lines.
  };

  DType dtype;
  Operand left, right, result;
  /// Fastest first. Columns and steps have a spatial digit for each axis, and one more. Rows have only the last, or
  /// else all of them, and then a row and a column may lead outside the result, which need not be covered.
  std::vector<Digit> matrices = {}, rows = {}, columns = {}, steps = {};
  std::vector<Axis> right_axes = {}, result_axes = {};
  std::int64_t left_start = 0;
  /// Whether a position outside an axis gives no term at all. That differs from a 0 where `left` is not finite.
  bool skips_outside = false;

  bool covers_result() const { return rows.size() == 1; }
};

/// How many values an index has.
std::int64_t count_of(const std::vector<Product::Digit>& digits);

/// An elementwise program over the result, which is its input 0.
struct Epilogue {
  Stage stage;
  bool keeps_result;  ///< Whether the product itself is stored too.
};

/// Only a product whose layout has one part takes an epilogue.
void add_product(Recipe& recipe, const Product& product, const std::optional<Epilogue>& epilogue = {});

}  // namespace weft::gpu

// How a product is shared among threads. The choice follows from its sizes alone, so its sums do not depend on the
// device.
#pragma once

#include <optional>

#include "backends/gpu/products/product.hpp"

namespace weft::gpu {

/// What one group of kernels/tiled_product.cl makes.
struct Tile {
  std::int64_t thread_rows, work_rows, work_columns;

  std::int64_t rows() const { return thread_rows * work_rows; }
  std::int64_t columns() const { return group_size / thread_rows * work_columns; }
  /// How many it stages at a time.
  std::int64_t steps() const { return std::max(rows(), columns()) > 64 ? 8 : 16; }
};

struct ProductLayout {
  std::optional<Tile> tile;  ///< If there is none, kernels/direct_product.cl runs.
  std::int64_t lanes;        ///< There, the threads that share one element.
  /// The steps are cut into `parts` of `depth` each. If there are several, another launch adds them up.
  std::int64_t parts, depth;
  std::int64_t groups;
};

/// The layout of the least estimated time.
ProductLayout lay_out(const Product& product);

/// Whether the operand that the direct kernel streams lies along the steps.
bool has_neighbouring_steps(const Product& product);

}  // namespace weft::gpu

#include "backends/gpu/matmul.hpp"

#include <algorithm>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/printer.hpp"

namespace weft::gpu {
namespace {

using detail::divide_up;

constexpr std::string_view source =
#include "kernels/matmul.inc"
    ;

/// A group is a square of threads, and takes this many steps along k at a time.
constexpr std::int64_t side = 16;
static_assert(side * side == group_size);

/// One past the last element that an operand reaches.
std::int64_t reach(const Shape& batch, std::int64_t rows, std::int64_t columns, const Shape& strides) {
  std::int64_t last = (rows - 1) * strides[-2] + (columns - 1) * strides[-1];
  for (int axis = 0; axis < detail::rank_of(batch); ++axis) last += (batch[axis] - 1) * strides[axis];
  return last + 1;
}

}  // namespace

Recipe matmul_recipe(const plan::MatmulRequest& request) {
  const auto& [dtype, batch, m, n, k, a_strides, b_strides, has_panels] = request;
  // Large tiles load less for each product, but a thin matrix would leave most of one empty.
  const std::int64_t work = std::min(m, n) > 2 * side ? 4 : 1;
  const std::int64_t row_tiles = divide_up(m, side * work), column_tiles = divide_up(n, side * work);
  const std::int64_t count = detail::numel(batch) * m * n;
  const std::int64_t threads = detail::numel(batch) * row_tiles * column_tiles * group_size;

  // A weight's gradient is small and its sums long: cut them up to fill the device, and to keep them accurate.
  const std::int64_t wanted = std::max(std::min(busy_threads / threads, k / 256), divide_up(k, 1 << 14));
  const std::int64_t depth = divide_up(divide_up(k, wanted), side) * side;
  const std::int64_t parts = divide_up(k, depth);

  Recipe recipe;
  const Slot result{Slot::output, 0};
  const Slot products = parts > 1 ? recipe.add_scratch(parts * count, dtype) : result;
  KernelBuilder builder{parts * count, parts * threads, k, reach(batch, m, k, a_strides),
                        reach(batch, k, n, b_strides)};
  builder.define("real", dtype);
  builder.define("SIDE", side);
  builder.define("WORK", work);
  builder.add_input("left", {Slot::input, 0}, dtype);
  builder.add_input("right", {Slot::input, 1}, dtype);
  builder.add_output("products", products, dtype);
  builder.add_index("m", m);
  builder.add_index("n", n);
  builder.add_index("k", k);
  builder.add_index("depth", depth);
  builder.add_divisor("row_tiles", row_tiles);
  builder.add_divisor("column_tiles", column_tiles);

  // A lone product is a batch of one, so that both share a source.
  const auto padded = [&](const Shape& list) { return batch.empty() ? detail::inserted(list, 0, 1) : list; };
  builder.define("BATCH_RANK", std::ssize(padded(batch)));
  builder.add_divisors("batch", padded(batch));
  builder.add_indices("left_stride", padded(a_strides));
  builder.add_indices("right_stride", padded(b_strides));
  recipe.calls.push_back(builder.finish(source, parts * threads));
  if (parts > 1) add_sum(recipe, products, result, dtype, 1, parts, count);
  return recipe;
}

}  // namespace weft::gpu

#include "backends/gpu/products/product.hpp"

#include <cstdlib>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/products/layout.hpp"
#include "backends/gpu/programs/printer.hpp"
#include "backends/gpu/programs/recipes.hpp"
#include "core/text.hpp"

namespace weft::gpu {
namespace {

using Digit = Product::Digit;

constexpr std::string_view operands_source =
#include "kernels/product.inc"
    ;
constexpr std::string_view tiled_source =
#include "kernels/tiled_product.inc"
    ;
constexpr std::string_view direct_source =
#include "kernels/direct_product.inc"
    ;

/// A digit that is always 0 may have a stride of any size.
std::vector<std::int64_t> strides_in(const std::vector<Digit>& digits, std::int64_t Digit::* operand) {
  std::vector<std::int64_t> strides;
  strides.reserve(digits.size());
  for (const Digit& digit : digits) strides.push_back(digit.size > 1 ? digit.*operand : 0);
  return strides;
}

/// All that index_t has to hold.
std::vector<std::int64_t> counts_in(const Product& product, const ProductLayout& layout) {
  std::vector<std::int64_t> counts = {product.left.count,        product.right.count,
                                      count_of(product.steps),   product.result.count * layout.parts,
                                      count_of(product.columns), layout.groups * group_size};
  for (std::size_t axis = 0; axis < product.right_axes.size(); ++axis) {
    const Digit &column = product.columns[axis], &step = product.steps[axis];
    const Digit row = product.covers_result() ? Digit{1} : product.rows[axis];
    counts.push_back(std::abs(product.right_axes[axis].start) + (column.size - 1) * std::abs(column.right) +
                     (step.size - 1) * std::abs(step.right));
    counts.push_back(std::abs(product.result_axes[axis].start) + (column.size - 1) * column.result +
                     (row.size - 1) * row.result);
  }
  return counts;
}

void add_index_of(KernelBuilder& builder, std::string_view name, const std::vector<Digit>& digits,
                  std::initializer_list<std::int64_t Digit::*> operands) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(digits.size());
  for (const Digit& digit : digits) sizes.push_back(digit.size);
  sizes.back() = 1;  // It is never divided by.
  builder.add_divisors(fmt::format("{}_digit", name), sizes);
  for (const auto operand : operands) {
    const char* owner = operand == &Digit::left ? "left" : operand == &Digit::right ? "right" : "result";
    builder.add_indices(fmt::format("{}_by_{}", owner, name), strides_in(digits, operand));
  }
}

void add_axes_of(KernelBuilder& builder, std::string_view name, const std::vector<Product::Axis>& axes) {
  std::vector<std::int64_t> sizes, starts;
  for (const auto& [size, start] : axes) {
    sizes.push_back(size);
    starts.push_back(start);
  }
  // C has no empty arrays.
  builder.add_indices(fmt::format("{}_size", name), axes.empty() ? std::vector<std::int64_t>(1) : sizes);
  builder.add_indices(fmt::format("{}_start", name), axes.empty() ? std::vector<std::int64_t>(1) : starts);
}

/// What kernels/product.cl reads, apart from the buffers.
void add_addressing(KernelBuilder& builder, const Product& product) {
  builder.define("real", product.dtype);
  builder.define("IS_INTEGER", !detail::is_floating(product.dtype));
  builder.define("SKIPS_OUTSIDE", product.skips_outside && detail::is_floating(product.dtype));
  builder.define("RANK", std::ssize(product.right_axes));
  builder.define("ROW_RANK", std::ssize(product.rows) - 1);
  builder.define("MATRIX_DIGITS", std::ssize(product.matrices));
  add_index_of(builder, "matrix", product.matrices, {&Digit::left, &Digit::right, &Digit::result});
  add_index_of(builder, "row", product.rows, {&Digit::left, &Digit::result});
  add_index_of(builder, "column", product.columns, {&Digit::right, &Digit::result});
  add_index_of(builder, "step", product.steps, {&Digit::left, &Digit::right});
  add_axes_of(builder, "right", product.right_axes);
  add_axes_of(builder, "result", product.result_axes);
  builder.add_index("left_start", product.left_start);
  builder.add_index("result_count", product.result.count);
  builder.add_index("steps", count_of(product.steps));
}

void add_tiling(KernelBuilder& builder, const Product& product, const Tile& tile) {
  builder.define("THREAD_ROWS", tile.thread_rows);
  builder.define("WORK_ROWS", tile.work_rows);
  builder.define("WORK_COLUMNS", tile.work_columns);
  builder.define("STEPS", tile.steps());
  builder.define("LEFT_LIES_ALONG_STEPS", product.left.lies_along_steps);
  builder.define("RIGHT_LIES_ALONG_STEPS", product.right.lies_along_steps);
  builder.add_index("rows", count_of(product.rows));
  builder.add_index("columns", count_of(product.columns));
  builder.add_divisor("matrices", count_of(product.matrices));
  builder.add_divisor("row_tiles", detail::divide_up(count_of(product.rows), tile.rows()));
  builder.add_divisor("column_tiles", detail::divide_up(count_of(product.columns), tile.columns()));
}

void add_lanes(KernelBuilder& builder, const Product& product, const ProductLayout& layout) {
  const bool lies_along_steps = layout.lanes > 1 && has_neighbouring_steps(product);
  builder.define("HAS_LANES", layout.lanes > 1);
  builder.define("LIES_ALONG_STEPS", lies_along_steps);
  builder.add_divisor("rows", count_of(product.rows));
  builder.add_divisor("columns", count_of(product.columns));
  builder.add_index("elements", count_of(product.matrices) * count_of(product.rows) * count_of(product.columns));
  builder.add_index("lanes", layout.lanes);
  builder.add_index("block_size", group_size / layout.lanes);
  builder.add_divisor("fast_threads", lies_along_steps ? layout.lanes : group_size / layout.lanes);
  builder.add_divisor("blocks", layout.groups / layout.parts);
}

}  // namespace

std::int64_t count_of(const std::vector<Digit>& digits) {
  std::int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.size;
  return count;
}

void add_product(Recipe& recipe, const Product& product, const std::optional<Epilogue>& epilogue) {
  const ProductLayout layout = lay_out(product);
  const Slot sums =
      layout.parts > 1 ? recipe.add_scratch(layout.parts * product.result.count, product.dtype) : product.result.slot;
  std::vector<std::int64_t> counts = counts_in(product, layout);
  if (epilogue) std::ranges::copy(counts_of(epilogue->stage.program), std::back_inserter(counts));
  KernelBuilder builder(counts);
  builder.add_input("left", product.left.slot, product.dtype);
  builder.add_input("right", product.right.slot, product.dtype);
  std::string finish;
  if (!epilogue || epilogue->keeps_result) {
    builder.add_output("result", sums, product.dtype);
    finish = "a.result[AT] = SUM;";
  }
  if (epilogue) finish += print_epilogue(builder, epilogue->stage, "AT", "SUM");
  std::ranges::replace(finish, '\n', ' ');
  builder.define("FINISH(AT, SUM)", fmt::format("{{ {} }}", finish));
  builder.define("HAS_EPILOGUE", epilogue.has_value());

  add_addressing(builder, product);
  builder.add_index("depth", layout.depth);
  if (layout.tile) {
    add_tiling(builder, product, *layout.tile);
  } else {
    add_lanes(builder, product, layout);
  }
  recipe.calls.push_back(builder.finish(
      fmt::format("{}{}", operands_source, layout.tile ? tiled_source : direct_source), layout.groups * group_size));
  if (layout.parts > 1)
    add_sum(recipe, sums, product.result.slot, product.dtype, 1, layout.parts, product.result.count);
}

}  // namespace weft::gpu

#include "backends/gpu/native/gather_taps.hpp"

#include "backends/gpu/builder.hpp"

namespace weft::gpu {
namespace {

constexpr std::string_view source =
#include "kernels/gather_taps.inc"
    ;

/// Uploads a table in its own type, or in `Narrow` if `dtype` has 32 bits.
template <class Narrow, class Wide>
void add_table(Recipe& recipe, KernelBuilder& builder, std::string_view name, const std::vector<Wide>& entries,
               DType dtype) {
  const Slot slot = detail::size_of(dtype) == 8 ? recipe.add_table(entries)
                                                : recipe.add_table(std::vector<Narrow>(entries.begin(), entries.end()));
  builder.add_input(name, slot, dtype);
}

}  // namespace

void add_pass(Recipe& recipe, const TapPass& pass, Slot input, Slot output) {
  // The axes' tables are laid end to end, x first.
  std::vector<std::int64_t> sizes, first_rows, starts, offsets;
  std::vector<double> weights;
  std::int64_t output_plane = pass.inner;
  for (auto axis = pass.axes.rbegin(); axis != pass.axes.rend(); ++axis) {
    sizes.push_back(axis->outputs());
    output_plane *= axis->outputs();
    first_rows.push_back(std::ssize(starts));
    for (const std::int64_t start : axis->starts) starts.push_back(std::ssize(offsets) + start);
    for (const std::int64_t index : axis->indices) offsets.push_back(index * pass.inner);
    weights.insert(weights.end(), axis->weights.begin(), axis->weights.end());
  }

  const std::int64_t input_plane = pass.input_size * pass.inner;
  const std::int64_t threads = detail::divide_up(pass.planes, planes_per_thread) * output_plane;
  KernelBuilder builder{pass.planes * input_plane, pass.planes * output_plane, std::ssize(starts), std::ssize(offsets)};
  builder.define("AXES", std::ssize(sizes));
  builder.define("PLANES", planes_per_thread);
  builder.define("PICKS", pass.combine == TapPass::pick);
  builder.define("HAS_WEIGHTS", pass.combine == TapPass::weigh);
  builder.define("value_t", pass.dtype);
  builder.define("sum_t", pass.dtype == DType::i64 ? "u64" : type_name(pass.dtype));  // Overflow wraps.
  builder.add_input("input", input, pass.dtype);
  builder.add_output("output", output, pass.dtype);
  add_table<std::int32_t>(recipe, builder, "starts", starts, builder.index_dtype());
  add_table<std::int32_t>(recipe, builder, "offsets", offsets, builder.index_dtype());
  if (pass.combine == TapPass::weigh) add_table<float>(recipe, builder, "weights", weights, pass.dtype);
  builder.add_index("threads", threads);
  builder.add_index("planes", pass.planes);
  builder.add_index("input_plane", input_plane);
  builder.add_index("output_plane", output_plane);
  builder.add_divisor("inner", pass.inner);
  builder.add_divisors("size", sizes);
  builder.add_indices("first_row", first_rows);
  recipe.calls.push_back(builder.finish(source, threads));
}

}  // namespace weft::gpu

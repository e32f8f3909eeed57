// max_pool. Its gradient finds the maxima again, and needs no atomics.
#include <algorithm>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/native/table.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::gpu {
namespace {

using detail::WindowAxis;

constexpr std::string_view max_pool_source =
#include "kernels/max_pool.inc"
    ;

enum class PoolStage : std::uint8_t { find_maxima, find_winners, gather_gradient, spread_gradient };

struct MaxPoolCalls {
  const plan::NativeRequest& request;
  const detail::Windows& windows = static_cast<const detail::MaxPool&>(*request.definition).windows;
  std::int64_t pixels = detail::numel(request.inputs[0].shape), maxima = detail::numel(request.result.shape);

  /// The stride of a lone window may have any size.
  static std::int64_t stride_of(const WindowAxis& axis) { return axis.count > 1 ? axis.stride : axis.window; }

  bool overlaps() const {
    return std::ranges::any_of(windows.axes, [](const WindowAxis& axis) { return stride_of(axis) < axis.window; });
  }

  std::vector<std::int64_t> x_first(const auto& field) const {
    return {std::invoke(field, windows.axes[2]), std::invoke(field, windows.axes[1]),
            std::invoke(field, windows.axes[0])};
  }

  KernelBuilder new_builder() const {
    std::vector<std::int64_t> counts = x_first([](const WindowAxis& axis) { return axis.size + 2 * axis.window; });
    counts.insert(counts.end(), {pixels, maxima});
    return KernelBuilder(counts);
  }

  KernelCall call(PoolStage stage, Slot winners = {}) const {
    using enum PoolStage;
    const DType dtype = request.result.dtype;
    const std::int64_t threads = stage == gather_gradient ? pixels : maxima;
    KernelBuilder builder = new_builder();
    builder.define("FIND_MAXIMA", static_cast<int>(find_maxima));
    builder.define("FIND_WINNERS", static_cast<int>(find_winners));
    builder.define("GATHER_GRADIENT", static_cast<int>(gather_gradient));
    builder.define("STAGE", static_cast<int>(stage));
    builder.define("RANK", windows.rank);
    builder.define("value_t", dtype);
    if (stage == gather_gradient) {
      builder.add_input("winners", winners, builder.index_dtype());
    } else {
      builder.add_input("image", {Slot::input, 0}, dtype);
    }
    if (stage == find_winners) {
      builder.add_output("winners", winners, builder.index_dtype());
    } else {
      builder.add_output("result", {Slot::output, 0}, dtype);
    }
    if (stage == gather_gradient || stage == spread_gradient) builder.add_input("cotangent", {Slot::input, 1}, dtype);
    builder.add_index("threads", threads);
    builder.add_divisors("size", x_first(&WindowAxis::size));
    builder.add_divisors("count", x_first(&WindowAxis::count));
    builder.add_divisors("stride", x_first(stride_of));
    builder.add_indices("window", x_first(&WindowAxis::window));
    builder.add_indices("before", x_first(&WindowAxis::before));
    return builder.finish(max_pool_source, threads);
  }
};

}  // namespace

// One thread would walk a whole plane of a global pool. Composed, a group shares it, and windows that do not overlap
// have no more patches than the image has pixels.
bool accepts_max_pool(const plan::NativeRequest& request) {
  constexpr std::int64_t largest_window = 512;
  const MaxPoolCalls pool{request};
  return pool.overlaps() || pool.windows.total(&WindowAxis::window) <= largest_window;
}

Recipe max_pool_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const MaxPoolCalls pool{request};
  Recipe recipe;
  if (request.wrt.empty()) {
    recipe.calls = {pool.call(PoolStage::find_maxima)};
  } else if (pool.overlaps()) {
    const Slot winners = recipe.add_scratch(pool.maxima, pool.new_builder().index_dtype());
    recipe.calls = {pool.call(PoolStage::find_winners, winners), pool.call(PoolStage::gather_gradient, winners)};
  } else {
    recipe.calls = {pool.call(PoolStage::spread_gradient)};
  }
  return recipe;
}

}  // namespace weft::gpu

// extract_patches and fold, each of which is the other's gradient.
#include <algorithm>
#include <numeric>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/native/gather_taps.hpp"
#include "backends/gpu/native/table.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::gpu {
namespace {

using detail::WindowAxis;

constexpr std::string_view extract_source =
#include "kernels/extract_patches.inc"
    ;

/// The image as [planes, *size, inner], and the way to and from its patches.
struct Patches {
  const detail::Windows& windows;
  Layout layout;
  const detail::TensorType& image;
  const plan::NativeRequest& request;

  bool is_last = layout == Layout::channels_last;
  std::int64_t pixels = windows.total(&WindowAxis::size), inner = is_last ? image.shape[-1] : 1;
  std::int64_t planes = detail::numel(image.shape) / (pixels * inner);
  std::int64_t count = windows.total(&WindowAxis::count), window = windows.total(&WindowAxis::window);
  Slot from{Slot::input, request.wrt.empty() ? 0 : 1}, to{Slot::output, 0};

  std::vector<std::int64_t> x_first(std::initializer_list<std::int64_t WindowAxis::*> fields) const {
    std::vector<std::int64_t> values;
    for (const auto field : fields) {
      for (int i = 0; i < windows.rank; ++i) values.push_back(windows.axes[2 - i].*field);
    }
    return values;
  }

  Recipe extract() const {
    const std::int64_t output_plane = count * window * inner;
    const std::int64_t threads = detail::divide_up(planes, planes_per_thread) * output_plane;
    std::vector<std::int64_t> counts = {planes * pixels * inner, planes * output_plane}, strides;
    for (int i = 0; i < windows.rank; ++i) {
      const WindowAxis& axis = windows.axes[2 - i];
      counts.insert(counts.end(), {axis.before, axis.position(axis.count - 1, axis.window - 1) + axis.before});
      strides.push_back(i == 0 ? inner : strides.back() * windows.axes[3 - i].size);
    }
    KernelBuilder builder(counts);
    builder.define("RANK", windows.rank);
    builder.define("PLANES", planes_per_thread);
    builder.add_input("input", from, image.dtype);
    builder.add_output("output", to, image.dtype);
    builder.define("value_t", image.dtype);
    builder.add_index("threads", threads);
    builder.add_index("planes", planes);
    builder.add_index("input_plane", pixels * inner);
    builder.add_index("output_plane", output_plane);
    builder.add_divisor("inner", inner);
    builder.add_divisors("digit", is_last ? x_first({&WindowAxis::window, &WindowAxis::count})
                                          : x_first({&WindowAxis::count, &WindowAxis::window}));
    builder.add_indices("digit_step", is_last ? x_first({&WindowAxis::dilation, &WindowAxis::stride})
                                              : x_first({&WindowAxis::stride, &WindowAxis::dilation}));
    builder.add_indices("before", x_first({&WindowAxis::before}));
    builder.add_indices("size", x_first({&WindowAxis::size}));
    builder.add_indices("stride", strides);
    Recipe recipe;
    recipe.calls.push_back(builder.finish(extract_source, threads));
    return recipe;
  }

  /// For each pixel of an axis, the elements of the windows that cover it.
  static detail::TapTable covering(const WindowAxis& axis, std::int64_t window_stride, std::int64_t element_stride) {
    const auto each_element = [&](const auto& visit) {
      for (std::int64_t i = 0; i < axis.count; ++i) {
        for (std::int64_t k = 0; k < axis.window; ++k) {
          const std::int64_t pixel = axis.position(i, k);
          if (pixel >= 0 && pixel < axis.size) visit(pixel, i * window_stride + k * element_stride);
        }
      }
    };
    detail::TapTable table;
    table.starts.assign(axis.size + 1, 0);
    each_element([&](std::int64_t pixel, std::int64_t) { ++table.starts[pixel + 1]; });
    std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
    table.indices.resize(table.starts.back());
    std::vector<std::int64_t> next = table.starts;
    each_element([&](std::int64_t pixel, std::int64_t index) { table.indices[next[pixel]++] = index; });
    return table;
  }

  Recipe fold() const {
    const Shape window_strides = detail::strides_of(windows.shape(&WindowAxis::count));
    const Shape element_strides = detail::strides_of(windows.shape(&WindowAxis::window));
    std::vector<detail::TapTable> tables(windows.rank);
    for (int i = 0; i < windows.rank; ++i) {
      tables[i] = covering(windows.axes[3 - windows.rank + i], window_strides[i] * (is_last ? window : 1),
                           element_strides[i] * (is_last ? 1 : count));
    }
    Recipe recipe;
    add_pass(recipe, {TapPass::add, image.dtype, planes, count * window, inner, tables}, from, to);
    return recipe;
  }
};

}  // namespace

Recipe extract_patches_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const auto& definition = static_cast<const detail::ExtractPatches&>(*request.definition);
  const Patches patches{definition.windows, definition.layout, request.inputs[0], request};
  return request.wrt.empty() ? patches.extract() : patches.fold();
}

Recipe fold_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const auto& definition = static_cast<const detail::Fold&>(*request.definition);
  const Patches patches{definition.windows, definition.layout, request.result, request};
  return request.wrt.empty() ? patches.fold() : patches.extract();
}

}  // namespace weft::gpu

// resize, avg_pool and the blurs. A gradient applies the transposed tables.
#include "ops/windows/separable.hpp"

#include <algorithm>
#include <numeric>

#include "backends/gpu/native/gather_taps.hpp"
#include "backends/gpu/native/table.hpp"

namespace weft::gpu {
namespace {

using detail::numel;
using detail::TapTable;

/// Up to this many taps for an output cost less than the trips through memory of a pass for each axis.
constexpr double most_taps_at_once = 27;

TapTable identity(std::int64_t size) {
  TapTable table{size, std::vector<std::int64_t>(size + 1), std::vector<std::int64_t>(size),
                 std::vector<double>(size, 1)};
  std::iota(table.starts.begin(), table.starts.end(), 0);
  std::iota(table.indices.begin(), table.indices.end(), 0);
  return table;
}

}  // namespace

Recipe separable_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const auto& filter = static_cast<const detail::Separable&>(*request.definition);
  const bool is_gradient = !request.wrt.empty();
  const DType dtype = request.result.dtype;
  const TapPass::Combine combine = filter.only_picks() && !is_gradient ? TapPass::pick : TapPass::weigh;
  const int first_axis = filter.layout == Layout::channels_first ? 2 : 1, rank = static_cast<int>(filter.axes.size());
  Shape shape = is_gradient ? request.result.shape : request.inputs[0].shape;
  Slot from{Slot::input, is_gradient ? 1 : 0};
  const Slot result{Slot::output, 0};

  std::vector<TapTable> tables;
  std::vector<int> changed;
  double taps = 1;
  for (int i = 0; i < rank; ++i) {
    const detail::AxisFilter& axis = filter.axes[i];
    tables.push_back(axis.is_identity() ? identity(axis.inputs) : taps_of(axis));
    if (is_gradient) tables[i] = transposed(tables[i]);
    if (!axis.is_identity()) changed.push_back(i);
    taps *= static_cast<double>(tables[i].longest_row());
  }

  Recipe recipe;
  const auto add_axes = [&](int first, int count, Slot to) {
    const int begin = first_axis + first, end = begin + count;
    add_pass(recipe,
             {combine, dtype, numel(detail::part(shape, 0, begin)), numel(detail::part(shape, begin, end)),
              numel(detail::part(shape, end)), std::span(tables).subspan(first, count)},
             from, to);
  };
  if (taps <= most_taps_at_once) {
    const Shape strides = detail::strides_of(detail::part(shape, first_axis, first_axis + rank));
    for (int i = 0; i < rank; ++i) {
      for (std::int64_t& index : tables[i].indices) index *= strides[i];
    }
    add_axes(0, rank, result);
    return recipe;
  }

  // The axes that shrink most go first, which keeps what lies between the passes small.
  std::ranges::stable_sort(changed, {}, [&](int i) {
    return static_cast<double>(tables[i].outputs()) / static_cast<double>(tables[i].inputs);
  });
  for (const int i : changed) {
    const Shape next = detail::with_size(shape, first_axis + i, tables[i].outputs());
    const Slot to = i == changed.back() ? result : recipe.add_scratch(numel(next), dtype);
    add_axes(i, 1, to);
    from = to;
    shape = next;
  }
  return recipe;
}

}  // namespace weft::gpu

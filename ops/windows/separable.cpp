#include "ops/windows/separable.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

/// One gather with an axis for the taps, and a sum over that axis, however wide the filter is.
Tensor apply_taps(const Tensor& x, int axis, const TapTable& table, bool only_picks) {
  const Shape shape = x.shape();
  const std::int64_t outer = numel(part(shape, 0, axis));
  const std::int64_t inner = numel(part(shape, axis + 1));
  const std::int64_t outputs = table.outputs();
  const std::int64_t taps = table.longest_row();

  std::vector<std::int64_t> indices(taps * outputs);
  std::vector<double> weights(indices.size());
  std::vector<std::uint8_t> is_tap(indices.size());
  for (std::int64_t i = 0; i < outputs; ++i) {
    for (std::int64_t t = table.starts[i], slot = i; t < table.starts[i + 1]; ++t, slot += outputs) {
      indices[slot] = table.indices[t];
      weights[slot] = table.weights[t];
      is_tap[slot] = 1;
    }
  }

  const Shape table_shape = {1, taps, outputs, 1};
  Tensor terms = take(reshape(x, {outer, 1, table.inputs, inner}), 2,
                      broadcast_to(from_data(indices, table_shape), {outer, taps, outputs, inner}));
  if (!only_picks) {
    terms = terms * cast(from_data(weights, table_shape), x.dtype());
    // Short rows are filled up by selecting: a zero weight would let a NaN through.
    if (table.indices.size() < indices.size()) terms = where(from_data(is_tap, table_shape) > 0, terms, 0);
    terms = sum_to(terms, {outer, 1, outputs, inner});
  }
  return reshape(terms, with_size(shape, axis, outputs));
}

Shape result_shape(const Separable& filter, const Shape& input) {
  ImageShape result = image_shape(input, filter.layout);
  for (int i = 0; i < rank_of(result.size); ++i) result.size = with_size(result.size, i, filter.axes[i].outputs);
  return result.whole();
}

}  // namespace

std::string Separable::name() const {
  constexpr std::array names = {"resize", "avg_pool", "box_filter", "gaussian_blur"};
  return names[static_cast<std::size_t>(op)];
}

bool Separable::only_picks() const {
  const auto* interpolation = std::get_if<Interpolation>(&axes[0].rule);
  return interpolation != nullptr && interpolation->mode == Mode::nearest;
}

void Separable::add_options(Key& key) const {
  key.add(op, layout);
  for (const AxisFilter& axis : axes) {
    key.add(axis.inputs, axis.outputs);
    std::visit(Overloaded{[&](const Interpolation& rule) { key.add(rule.mode, rule.align, rule.antialias); },
                          [&](const SlidingMean& rule) {
                            key.add(rule.window, rule.stride, rule.before, rule.padding, rule.sigma);
                          }},
               axis.rule);
  }
}

Tensor Separable::decompose(const Tensors& inputs) const {
  Tensor x = inputs[0];
  if (x.numel() == 0) return reshape(x, result_shape(*this, x.shape()));
  // The axes that shrink most go first, which keeps what lies between the passes small.
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int i) { return static_cast<double>(axes[i].outputs) / static_cast<double>(axes[i].inputs); });
  const int first_axis = layout == Layout::channels_first ? 2 : 1;
  for (const int i : order) {
    if (!axes[i].is_identity()) x = apply_taps(x, first_axis + i, taps_of(axes[i]), only_picks());
  }
  return x;
}

Tensor filter_axes(Separable filter, const Tensor& image, Impl impl) {
  const DType dtype = filter.only_picks() ? image.dtype() : floating(image.dtype());
  const TensorType result = {result_shape(filter, image.shape()), dtype};
  return call(std::make_shared<Separable>(std::move(filter)), {cast(image, dtype)}, result, impl);
}

}  // namespace weft::detail

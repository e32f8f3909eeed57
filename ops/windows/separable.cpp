#include "ops/windows/separable.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

// Up to this many taps are written out one by one, and so are summed in registers.
constexpr std::int64_t most_unrolled_taps = 24;
// A tap along x reads single pixels. It takes this many times as long as one that reads whole rows.
constexpr double planar_x_cost = 4, interleaved_x_cost = 2;

/// A TapTable as arrays [taps, outputs]. A slot that a short row leaves unused has NaN for a weight.
struct DenseTaps {
  std::int64_t taps;
  /// If so, each row's slots are consecutive inputs, which compiled code loads together.
  bool are_neighbours = true;
  std::vector<std::int64_t> indices = {};
  std::vector<double> weights = {};
};

DenseTaps as_dense(const TapTable& table) {
  const std::int64_t outputs = table.outputs();
  const auto row = [&](std::int64_t i) {
    return std::span(table.indices).subspan(table.starts[i], table.starts[i + 1] - table.starts[i]);
  };
  DenseTaps dense = {std::max<std::int64_t>(table.longest_row(), 1)};
  for (std::int64_t i = 0; i < outputs; ++i) {
    if (!row(i).empty() && row(i).back() - row(i).front() >= dense.taps) dense.are_neighbours = false;
  }
  dense.indices.resize(dense.taps * outputs);
  dense.weights.resize(dense.indices.size(), std::numeric_limits<double>::quiet_NaN());
  for (std::int64_t i = 0; i < outputs; ++i) {
    const std::int64_t first = row(i).empty() ? 0 : std::min(row(i).front(), table.inputs - dense.taps);
    for (std::int64_t slot = 0; slot < dense.taps; ++slot) dense.indices[slot * outputs + i] = first + slot;
    for (std::int64_t tap = 0; tap < std::ssize(row(i)); ++tap) {
      const std::int64_t slot = dense.are_neighbours ? row(i)[tap] - first : tap;
      dense.indices[slot * outputs + i] = row(i)[tap];
      dense.weights[slot * outputs + i] = table.weights[table.starts[i] + tap];
    }
  }
  return dense;
}

template <class Stored, class T>
Tensor as_table(std::span<const T> slots, std::int64_t outputs) {
  return from_data(std::vector<Stored>(slots.begin(), slots.end()), {1, std::ssize(slots) / outputs, outputs, 1});
}

/// A gather for each tap, or for a wide filter one gather with an axis for the taps, and a sum over that axis.
Tensor apply_taps(const Tensor& x, int axis, const TapTable& table, bool only_picks) {
  const Shape shape = x.shape();
  const std::int64_t outer = numel(part(shape, 0, axis)), inner = numel(part(shape, axis + 1));
  const std::int64_t outputs = table.outputs();
  const DenseTaps dense = as_dense(table);
  const std::int64_t together = dense.taps > most_unrolled_taps ? dense.taps : 1;
  const Tensor source = reshape(x, {outer, 1, table.inputs, inner});

  Tensor index, total;
  for (std::int64_t tap = 0; tap < dense.taps; tap += together) {
    const std::span indices = std::span(dense.indices).subspan(tap * outputs, together * outputs);
    const std::span weights = std::span(dense.weights).subspan(tap * outputs, together * outputs);
    const bool follows_first = tap > 0 && dense.are_neighbours;
    if (!follows_first) {
      index = std::in_range<std::int32_t>(table.inputs) ? as_table<std::int32_t>(indices, outputs)
                                                        : as_table<std::int64_t>(indices, outputs);
    }
    const Tensor own_index = follows_first ? index + constant(static_cast<double>(tap), index.dtype()) : index;
    Tensor terms = take(source, 2, broadcast_to(own_index, {outer, together, outputs, inner}));
    if (!only_picks) {
      const Tensor weight =
          x.dtype() == DType::f32 ? as_table<float>(weights, outputs) : as_table<double>(weights, outputs);
      terms = terms * weight;
      // Unused slots are selected away, since a zero weight would let a NaN through.
      if (std::ranges::any_of(weights, [](double w) { return std::isnan(w); }))
        terms = where(equal(weight, weight), terms, constant(0, x.dtype()));
      terms = sum_to(terms, {outer, 1, outputs, inner});
    }
    total = tap == 0 ? terms : total + terms;
  }
  return reshape(total, with_size(shape, axis, outputs));
}

/// The axes in the order that reads the fewest taps.
std::vector<int> cheapest_order(const Separable& filter) {
  std::vector<int> order(filter.axes.size());
  std::iota(order.begin(), order.end(), 0);
  const double x_cost = filter.layout == Layout::channels_first ? planar_x_cost : interleaved_x_cost;
  std::pair best = {std::numeric_limits<double>::infinity(), order};
  do {
    double size = 1, cost = 0;
    for (const int i : order) {
      const AxisFilter& axis = filter.axes[i];
      size *= static_cast<double>(axis.outputs) / static_cast<double>(axis.inputs);
      cost += size * static_cast<double>(axis.most_taps()) * (i + 1 == std::ssize(order) ? x_cost : 1);
    }
    best = std::min(best, {cost, order});
  } while (std::ranges::next_permutation(order).found);
  return best.second;
}

Shape result_shape(const Separable& filter, const Shape& input) {
  ImageShape result = image_shape(input, filter.layout);
  for (int i = 0; i < rank_of(result.size); ++i) result.size = with_size(result.size, i, filter.axes[i].outputs);
  return result.whole();
}

}  // namespace

std::string Separable::name() const {
  switch (op) {
    case Op::resize: return "resize";
    case Op::avg_pool: return "avg_pool";
    case Op::adaptive_avg_pool: return "adaptive_avg_pool";
    case Op::box_filter: return "box_filter";
    case Op::spline_coefficients: return "spline_coefficients";
    case Op::gaussian_blur: break;
  }
  return "gaussian_blur";
}

bool Separable::only_picks() const {
  const auto* interpolation = std::get_if<Interpolation>(&axes[0].rule);
  return interpolation != nullptr && interpolation->mode == Mode::nearest;
}

void Separable::add_options(Key& key) const {
  key.add(op, layout);
  for (const AxisFilter& axis : axes) {
    key.add(axis.inputs, axis.outputs, axis.rule.index());
    std::visit(Overloaded{[&](const Interpolation& rule) { key.add(rule.mode, rule.align, rule.antialias); },
                          [&](const SlidingMean& rule) {
                            key.add(rule.window, rule.stride, rule.before, rule.padding, rule.sigma);
                          },
                          [&](const SplineInverse& rule) {
                            key.add(rule.padding, rule.align_corners, rule.precision, rule.is_transposed);
                          },
                          [](AdaptiveMean) {}},
               axis.rule);
  }
}

Tensor Separable::decompose(const Tensors& inputs) const {
  Tensor x = inputs[0];
  if (x.numel() == 0) return reshape(x, result_shape(*this, x.shape()));
  const int first_axis = layout == Layout::channels_first ? 2 : 1;
  for (const int i : cheapest_order(*this)) {
    if (!axes[i].is_identity()) x = apply_taps(x, first_axis + i, taps_of(axes[i]), only_picks());
  }
  return x;
}

Tensor filter_axes(Separable filter, const Tensor& image, Impl impl) {
  const DType dtype = filter.only_picks() ? image.dtype() : floating(image.dtype());
  const TensorType result = {result_shape(filter, image.shape()), dtype};
  return call(std::make_shared<Separable>(std::move(filter)), {as_dtype(image, dtype)}, result, impl);
}

}  // namespace weft::detail

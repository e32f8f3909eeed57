// sort, argsort and topk. The values are gathered, which gives them their gradient.
#include <utility>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"
#include "ops/sequences/definitions.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor is_lower(const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? (a < b) | (is_nan(b) & !is_nan(a)) : a < b;
}

/// `keys` are sorted within runs of `width`. Gives each its position once neighbouring runs are merged: its place in
/// its own run, plus how many of the other run come before it, which a binary search finds.
Tensor merged_positions(const Tensor& keys, const Tensor& positions, std::int64_t width, bool descends) {
  const auto precedes = [&](const Tensor& a, const Tensor& b) { return descends ? is_lower(b, a) : is_lower(a, b); };
  const std::int64_t length = keys.size(1);
  const Tensor in_pair = remainder(positions, 2 * width), is_first = in_pair < width;
  const Tensor other_start = where(is_first, positions - in_pair + width, positions - in_pair);
  const Tensor other_end = minimum(other_start + width, length);
  Tensor passed = broadcast_to(other_start, keys.shape());
  for (std::int64_t step = width; step > 0; step /= 2) {
    const Tensor next = passed + step, key = take(keys, 1, minimum(next, length) - 1);
    // Of equal keys, those of the first run go first.
    passed = where((next <= other_end) & where(is_first, precedes(key, keys), !precedes(keys, key)), next, passed);
  }
  return where(is_first, positions, positions - width) + (passed - other_start);
}

Tensor first_positions(std::string_view op, const Tensor& x, int axis, std::int64_t count, bool descends) {
  const Shape folded = around_axis(type_of(op, x).shape, axis);
  const Tensor positions = call(std::make_shared<Ordering>(count, descends), {reshaped(x, folded)},
                                {with_size(folded, 1, count), DType::i64});
  return reshaped(positions, with_size(x.shape(), axis, count));
}

}  // namespace

// A merge sort, from runs of 1 up.
Tensor Ordering::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const std::int64_t length = x.size(1);
  const DType index = std::in_range<std::int32_t>(4 * length) ? DType::i32 : DType::i64;
  const Tensor positions = reshaped(arange(length, index), {1, length, 1});
  Tensor order = broadcast_to(positions, x.shape());
  for (std::int64_t width = 1; width < length; width *= 2)
    order = add_at(zeros_like(order), 1, merged_positions(take(x, 1, order), positions, width, descends), order);
  return as_dtype(slice(order, 1, 0, count), DType::i64);
}

Tensor argsort(const Tensor& x, AxisArgument axis, FlagArgument descending) {
  const OpScope scope("argsort");
  axis = checked_axis("argsort", axis, rank_of(type_of("argsort", x).shape));
  return first_positions("argsort", x, axis, x.size(axis), descending);
}

Tensor sort(const Tensor& x, AxisArgument axis, FlagArgument descending) {
  const OpScope scope("sort");
  axis = checked_axis("sort", axis, rank_of(type_of("sort", x).shape));
  return take(x, axis, first_positions("sort", x, axis, x.size(axis), descending));
}

TopK topk(const Tensor& x, std::int64_t k, AxisArgument axis, FlagArgument largest) {
  const OpScope scope("topk");
  axis = checked_axis("topk", axis, rank_of(type_of("topk", x).shape));
  if (k < 0 || k > x.size(axis)) fail("topk", "expected k from 0 to the axis's size {}, got {}", x.size(axis), k);
  const Tensor indices = first_positions("topk", x, axis, k, largest);
  return {take(x, axis, indices), indices};
}

}  // namespace weft

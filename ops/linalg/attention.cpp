#include <weft/attention.hpp>

#include <cmath>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/formula.hpp"
#include "ops/linalg/visibility.hpp"

namespace weft {

using namespace detail;

namespace {

/// softmax, but zeros for a row that is all minus infinity.
Tensor weights_of_what_is_seen(const Tensor& scores, const Shape& kept) {
  const Tensor top = make_leaf(reduce(Reduction::max, scores, kept), false), is_blind = equal(top, -HUGE_VAL);
  const Tensor weights = exp(scores - where(is_blind, 0, top));
  return weights / where(is_blind, 1, sum_to(weights, kept));
}

Tensor masked_softmax(const Tensor& scores) {
  if (scores.numel() == 0) return scores;
  const Shape kept = with_size(scores.shape(), scores.rank() - 1, 1);
  return call(std::make_shared<AxisFormula>("masked_softmax", weights_of_what_is_seen, kept), {scores},
              type_of(scores));
}

}  // namespace

Visibility::Visibility(const AttentionOptions& options, std::int64_t queries, std::int64_t keys) {
  if (options.causal) pairs = unsqueeze(arange(queries, DType::i32), 1) >= arange(keys, DType::i32);
  if (holds_value(options.mask)) {
    const Tensor allowed = is_floating(options.mask.dtype()) ? not_equal(options.mask, -HUGE_VAL) : options.mask;
    pairs = options.causal ? pairs & allowed : allowed;
    pairs = reshaped(pairs, joined(filled(std::max(2 - pairs.rank(), 0), 1), pairs.shape()));
    seeing_queries = any(pairs, -1, true);
  }
  if (holds_value(options.mask) || (options.causal && keys > queries)) seen_keys = transpose(any(pairs, -2, true));
}

Tensor detail::only_rows(const Tensor& is_kept, const Tensor& x) {
  return holds_value(is_kept) ? where(is_kept, x, 0) : x;
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  constexpr auto op = "attention";
  const OpScope scope(op);
  const Shape &queries = type_of(op, q).shape, &keys = type_of(op, k).shape, &values = type_of(op, v).shape;
  if (std::min({queries.size(), keys.size(), values.size()}) < 2 || queries[-1] != keys[-1] || keys[-2] != values[-2]) {
    fail(op, "expected q [..., queries, features], k [..., keys, features] and v [..., keys, out], got {}, {} and {}",
         queries, keys, values);
  }
  const auto leading = [](const Shape& shape) { return part(shape, 0, rank_of(shape) - 2); };
  const Shape batch = broadcast_shapes(op, broadcast_shapes(op, leading(queries), leading(keys)), leading(values));
  for (const std::int64_t last : {keys[-2], values[-1]}) check_shape(op, joined(batch, {queries[-2], last}));
  check_range(op, "a dropout", options.dropout, 0, 1);
  const double scale = options.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(queries[-1]), 1.0)));
  if (!std::isfinite(scale)) fail(op, "expected a finite scale, got {}", scale);

  const DType dtype = floating(promote(promote(q.dtype(), k.dtype()), v.dtype()));
  const Shape shape = joined(batch, {queries[-2], keys[-2]});
  const bool is_masked = holds_value(options.mask);
  if (is_masked) {
    if (options.mask.dtype() != DType::boolean && !is_floating(options.mask.dtype()))
      fail(op, "expected a boolean or floating mask, got {}", options.mask.dtype());
    check_broadcasts_to(op, "a mask", options.mask.shape(), shape);
  }
  const Visibility visible(options, queries[-2], keys[-2]);
  // A hidden score is replaced below, so a query or a key could only spoil the other's gradient.
  const Tensor asking = k.is_tracked() ? only_rows(visible.seeing_queries, as_dtype(q, dtype)) : as_dtype(q, dtype);
  const Tensor asked = q.is_tracked() ? only_rows(visible.seen_keys, as_dtype(k, dtype)) : as_dtype(k, dtype);
  Tensor scores = broadcast_to(matmul(asking, transpose(asked)) * scale, shape);
  if (is_masked && is_floating(options.mask.dtype())) scores += as_dtype(options.mask, dtype);
  if (holds_value(visible.pairs)) scores = where(visible.pairs, scores, -HUGE_VAL);
  const Tensor weights = is_masked ? masked_softmax(scores) : softmax(scores);
  return matmul(dropout(weights, options.dropout), only_rows(visible.seen_keys, as_dtype(v, dtype)));
}

}  // namespace weft

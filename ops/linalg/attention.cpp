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

std::int64_t heads_of(const Shape& shape) { return shape.size() > 2 ? shape[-3] : 1; }

/// How many heads the keys and values have, if groups of the queries' heads share them; else 0.
std::int64_t shared_heads(const Shape& queries, const Shape& keys, const Shape& values) {
  const std::int64_t asking = heads_of(queries), shared = std::max(heads_of(keys), heads_of(values));
  if (shared <= 1 || asking <= 1 || asking == shared) return 0;
  const bool agree = heads_of(keys) == heads_of(values) || std::min(heads_of(keys), heads_of(values)) == 1;
  if (asking % shared != 0 || !agree) {
    fail("attention", "expected one count of heads for k and v, on axis -3, that divides q's, got q {}, k {} and v {}",
         queries, keys, values);
  }
  return shared;
}

/// The members of a group get an axis of their own, along which the keys and values broadcast.
Tensor grouped(const Tensor& q, const Tensor& k, const Tensor& v, AttentionOptions options, std::int64_t groups) {
  const auto with_groups = [&](const Tensor& x) {
    const Shape shape = x.shape();
    if (shape.size() < 3) return x;
    const std::int64_t own = shape[-3] == 1 ? 1 : groups;
    return reshape(x, joined(part(shape, 0, x.rank() - 3), {own, shape[-3] / own, shape[-2], shape[-1]}));
  };
  if (holds_value(options.mask)) {
    const Shape mask = options.mask.shape();
    const Shape last = part(mask, std::max(rank_of(mask) - 3, 0)), scores = {q.size(-3), q.size(-2), k.size(-2)};
    check_broadcasts_to("attention", "the last axes of a mask", last, scores);
    options.mask = with_groups(options.mask);
  }
  const Tensor result = attention(with_groups(q), with_groups(k), with_groups(v), options);
  return reshape(result, joined(part(result.shape(), 0, result.rank() - 4), {q.size(-3), q.size(-2), v.size(-1)}));
}

}  // namespace

Visibility::Visibility(std::string_view op, const AttentionOptions& options, std::int64_t queries, std::int64_t keys) {
  if (options.causal.kind == Causal::square && queries != keys) {
    fail(op,
         "expected as many queries as keys for .causal = true, got {} and {}; set .causal = Causal::last_key to decode "
         "with a cache, or Causal::first_key for PyTorch's rule",
         queries, keys);
  }
  const std::int64_t first_own_key = options.causal.kind == Causal::last_key ? keys - queries : 0;
  if (options.causal && first_own_key + 1 < keys)
    pairs = unsqueeze(arange(queries, DType::i32) + first_own_key, 1) >= arange(keys, DType::i32);
  const bool is_masked = holds_value(options.mask);
  if (is_masked) {
    const Tensor allowed = is_floating(options.mask.dtype()) ? not_equal(options.mask, -HUGE_VAL) : options.mask;
    pairs = holds_value(pairs) ? pairs & allowed : allowed;
    pairs = reshaped(pairs, joined(filled(std::max(2 - pairs.rank(), 0), 1), pairs.shape()));
  }
  if (!holds_value(pairs)) return;
  if (is_masked || first_own_key < 0) seeing_queries = any(pairs, -1, true);
  if (is_masked || first_own_key + queries < keys) seen_keys = transpose(any(pairs, -2, true));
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
  if (const std::int64_t heads = shared_heads(queries, keys, values); heads > 0)
    return grouped(q, k, v, options, heads);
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
  const Visibility visible(op, options, queries[-2], keys[-2]);
  // A hidden score is replaced below, so a query or a key could only spoil the other's gradient.
  const Tensor asking = k.is_tracked() ? only_rows(visible.seeing_queries, as_dtype(q, dtype)) : as_dtype(q, dtype);
  const Tensor asked = q.is_tracked() ? only_rows(visible.seen_keys, as_dtype(k, dtype)) : as_dtype(k, dtype);
  // Scores that were stretched afterwards would have to be stored.
  const bool is_stretched = broadcast_shapes(op, leading(queries), leading(keys)) != batch;
  Tensor scores = broadcast_to(
      matmul(is_stretched ? broadcast_to(asking, with_size(shape, rank_of(shape) - 1, queries[-1])) : asking,
             transpose(asked)) *
          scale,
      shape);
  if (is_masked && is_floating(options.mask.dtype())) scores += as_dtype(options.mask, dtype);
  if (holds_value(visible.pairs)) scores = where(visible.pairs, scores, -HUGE_VAL);
  const Tensor weights = holds_value(visible.seeing_queries) ? masked_softmax(scores) : softmax(scores);
  return matmul(dropout(weights, options.dropout), only_rows(visible.seen_keys, as_dtype(v, dtype)));
}

}  // namespace weft

#include <weft/attention.hpp>

#include <cmath>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>

#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

/// softmax, but zeros for a row that is all minus infinity.
Tensor weights_of_what_is_seen(const Tensor& scores, const Shape& kept) {
  const Tensor top = make_leaf(reduce(Reduction::max, scores, kept), false), is_blind = equal(top, -HUGE_VAL);
  const Tensor weights = exp(scores - where(is_blind, 0, top));
  return weights / where(is_blind, 1, sum_to(weights, kept));
}

Tensor masked_softmax(std::string_view op, const Tensor& scores, const Tensor& mask) {
  const TensorType& type = type_of(scores);
  if (mask.dtype() != DType::boolean && !is_floating(mask.dtype()))
    fail(op, "expected a boolean or floating mask, got {}", mask.dtype());
  check_broadcasts_to(op, "a mask", mask.shape(), type.shape);
  if (scores.numel() == 0) return scores;
  const Shape kept = with_size(type.shape, scores.rank() - 1, 1);
  return call(std::make_shared<AxisFormula>("masked_softmax", weights_of_what_is_seen, kept),
              {is_floating(mask.dtype()) ? scores + as_dtype(mask, type.dtype) : where(mask, scores, -HUGE_VAL)}, type);
}

}  // namespace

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
  const Tensor products = matmul(as_dtype(q, dtype), transpose(as_dtype(k, dtype)));
  Tensor scores = broadcast_to(products * scale, joined(batch, {queries[-2], keys[-2]}));
  if (options.causal) {
    scores = mask_fill(scores, unsqueeze(arange(queries[-2], DType::i32), 1) < arange(keys[-2], DType::i32), -HUGE_VAL);
  }
  const Tensor weights = holds_value(options.mask) ? masked_softmax(op, scores, options.mask) : softmax(scores);
  return matmul(dropout(weights, options.dropout), as_dtype(v, dtype));
}

}  // namespace weft

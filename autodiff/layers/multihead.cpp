#include <cmath>

#include <weft/attention.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/layers/parts.hpp"
#include "ops/linalg/visibility.hpp"

namespace weft::nn {
namespace {

using namespace detail;

constexpr auto multihead_op = "MultiheadAttention";

// Xavier's bound, for all three projections as one matrix.
Parameter drawn_projections(std::int64_t features, std::int64_t heads, const MultiheadOptions& options) {
  if (features < 1 || heads < 1 || features % heads != 0) {
    fail(multihead_op, "expected positive features that the heads divide, got {} and {}", features, heads);
  }
  check_range(multihead_op, "a dropout", options.dropout, 0, 1);
  check_shape(multihead_op, {3, features, features});
  return drawn(parameter_type(multihead_op, {3 * features, features}, options.dtype),
               std::sqrt(1.5 / static_cast<double>(features)));
}

/// What to add to the scores.
Tensor as_penalty(const char* role, const Tensor& mask) {
  if (is_floating(mask.dtype())) return mask;
  if (mask.dtype() != DType::boolean)
    fail(multihead_op, "expected a boolean or floating {}, got {}", role, mask.dtype());
  return where(mask, -HUGE_VAL, 0);
}

/// Both masks as one that broadcasts to `scores`, [N, heads, queries, keys], or nothing.
Tensor joined_masks(const MultiheadMasks& masks, const Shape& scores, bool has_batch) {
  Tensor penalty;
  if (holds_value(masks.attn_mask)) {
    const Shape given = masks.attn_mask.shape(), shared = part(scores, 2), own = joined(scores[0] * scores[1], shared);
    if (given != shared && given != own)
      fail(multihead_op, "expected an attn_mask of shape {} or {}, got {}", shared, own, given);
    penalty = reshape(as_penalty("attn_mask", masks.attn_mask), given == own ? scores : shared);
  }
  if (!holds_value(masks.key_padding_mask)) return penalty;
  const Shape expected = has_batch ? Shape{scores[0], scores[3]} : Shape(scores[3]),
              given = masks.key_padding_mask.shape();
  if (given != expected) fail(multihead_op, "expected a key_padding_mask of shape {}, got {}", expected, given);
  const Tensor padding = reshape(as_penalty("key_padding_mask", masks.key_padding_mask), {scores[0], 1, 1, scores[3]});
  return holds_value(penalty) ? penalty + padding : padding;
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t features, std::int64_t heads, const MultiheadOptions& options)
    : in_proj_weight(add("in_proj_weight", drawn_projections(features, heads, options))),
      in_proj_bias(add("in_proj_bias", options.bias ? Parameter(zeros(3 * features, options.dtype)) : left_out())),
      out_proj(add("out_proj", Linear(features, features, {.bias = options.bias, .dtype = options.dtype}))),
      heads_(heads),
      options_(options) {
  out_proj.bias.assign(zeros_like(out_proj.bias));
}

Tensor MultiheadAttention::operator()(const Tensor& x, const MultiheadMasks& masks) const {
  return (*this)(x, x, x, masks);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const MultiheadMasks& masks) const {
  const LayerScope scope("MultiheadAttention", *this);
  const std::int64_t features = in_proj_weight.shape()[-1];
  for (const Tensor* input : {&query, &key, &value}) features_type(multihead_op, *input, features);
  const bool has_batch = query.rank() == 3, is_batch_first = options_.batch_first || !has_batch;
  const int batch_axis = is_batch_first ? 0 : 1;
  if (query.rank() < 2 || query.rank() > 3 || key.rank() != query.rank() || value.shape() != key.shape() ||
      (has_batch && key.size(batch_axis) != query.size(batch_axis))) {
    fail(multihead_op,
         "expected {} or [length, features], with one length for the key and the value, got {}, {} and {}",
         options_.batch_first ? "[N, length, features]" : "[length, N, features]", query.shape(), key.shape(),
         value.shape());
  }
  const int length_axis = has_batch ? 1 - batch_axis : 0;
  const Shape scores = {has_batch ? query.size(batch_axis) : 1, heads_, query.size(length_axis), key.size(length_axis)};
  const AttentionOptions options = {.causal = masks.causal,
                                    .mask = joined_masks(masks, scores, has_batch),
                                    .dropout = is_training() ? options_.dropout : 0};

  // What is hidden must not reach the projections' gradients either.
  const auto by_token = [&](const Tensor& by_head) {
    if (!holds_value(by_head)) return by_head;
    const Tensor tokens = any(reshape(by_head, joined(filled(4 - by_head.rank(), 1), by_head.shape())), 1);
    return has_batch ? permute(tokens, {batch_axis, 1 - batch_axis, 2}) : squeeze(tokens, 0);
  };
  const Visibility visible(multihead_op, options, scores[2], scores[3]);
  const Tensor is_seen = by_token(visible.seen_keys);
  Tensor asking = only_rows(by_token(visible.seeing_queries), query);
  if (&node_of(query) == &node_of(key) && holds_value(masks.key_padding_mask)) {
    // Padding is then a query too. Nobody reads its result, but a NaN or an overflow in that would reach every
    // gradient.
    const Tensor penalty = as_penalty("key_padding_mask", masks.key_padding_mask);
    const Tensor is_token = by_token(reshape(penalty > -HUGE_VAL, {scores[0], 1, scores[3], 1}));
    asking = where(is_token | (abs(asking) < 0x1p63), asking, 0);
  }
  const Tensor keys = only_rows(is_seen, key);
  const Tensor values = &node_of(value) == &node_of(key) ? keys : only_rows(is_seen, value);

  const Tensors weights = chunk(in_proj_weight, 3);
  const Tensors biases = is_left_out(in_proj_bias) ? Tensors(3, in_proj_bias) : chunk(in_proj_bias, 3);
  const auto in_heads = [&](const Tensor& x, int i) {
    const Tensor projected = linear_map(multihead_op, has_batch ? x : unsqueeze(x, 0), weights[i], biases[i]);
    return permute(reshape(projected, {projected.size(0), projected.size(1), heads_, features / heads_}),
                   {batch_axis, 2, 1 - batch_axis, 3});
  };
  const Tensor attended = attention(in_heads(asking, 0), in_heads(keys, 1), in_heads(values, 2), options);
  return out_proj(reshape(permute(attended, is_batch_first ? Axes{0, 2, 1, 3} : Axes{2, 0, 1, 3}), query.shape()));
}

}  // namespace weft::nn

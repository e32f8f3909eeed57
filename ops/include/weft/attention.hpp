/// @file
/// Scaled dot-product attention.
#pragma once

#include <optional>

#include <weft/tensor.hpp>

namespace weft {

/// Options of attention.
struct AttentionOptions {
  bool causal = false;  ///< Query i sees the keys from 0 to i.
  /// Broadcasts to [..., queries, keys]. If boolean, true lets a query see a key; if floating, it is added to the
  /// scores.
  Tensor mask = {};
  std::optional<double> scale = {};  ///< Of the scores; by default 1 / sqrt(features).
  double dropout = 0;                ///< The probability of dropping a weight, at every call.
};
/// softmax(scale q k^T) v, for q [..., queries, features], k [..., keys, features] and v [..., keys, out], whose
/// leading axes broadcast. A query that sees no key gives zeros.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

}  // namespace weft

/// @file
/// Scaled dot-product attention.
#pragma once

#include <optional>

#include <weft/tensor.hpp>

namespace weft {

/// Whether a query sees only the keys up to its own. `true` needs as many queries as keys. Where the counts differ, the
/// two other values say which key is a query's own.
struct Causal {
  /// What it can be set to, besides a bool.
  enum Kind : std::uint8_t {
    none,       ///< As `false`.
    square,     ///< As `true`.
    first_key,  ///< The first query belongs to the first key, as in PyTorch.
    last_key,   ///< The last query belongs to the last key, as in decoding with a cache of keys.
  };
  /// From `true` or `false`.
  constexpr Causal(bool is_causal = false) : kind(is_causal ? square : none) {}
  /// From Causal::first_key or Causal::last_key.
  constexpr Causal(Kind kind) : kind(kind) {}
  /// Whether it is any but `none`.
  constexpr operator bool() const { return kind != none; }

  Kind kind;  ///< Which one it is.
};

/// Options of attention.
struct AttentionOptions {
  Causal causal = false;  ///< If true, query i sees the keys from 0 to i.
  /// Broadcasts to [..., queries, keys]. If boolean, true lets a query see a key; if floating, it is added to the
  /// scores.
  Tensor mask = {};
  std::optional<double> scale = {};  ///< Of the scores; by default 1 / sqrt(features).
  double dropout = 0;                ///< The probability of dropping a weight, at every call.
};
/// softmax(scale q k^T) v, for q [..., queries, features], k [..., keys, features] and v [..., keys, out], whose
/// leading axes broadcast. Along axis -3, k and v may also have fewer heads than q, which consecutive
/// heads of q then share. A query that sees no key gives zeros.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

}  // namespace weft

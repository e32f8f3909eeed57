// Which keys a query of `attention` may see.
#pragma once

#include <weft/attention.hpp>

namespace weft::detail {

/// Its members broadcast to [..., queries, keys]. They hold nothing where there is nothing to hide.
struct Visibility {
  Visibility(std::string_view op, const AttentionOptions& options, std::int64_t queries, std::int64_t keys);

  Tensor pairs;
  Tensor seen_keys;       ///< [..., keys, 1]: some query sees it.
  Tensor seeing_queries;  ///< [..., queries, 1]: it sees some key.
};

/// Zeros in place of the other rows. In a product, a weight of 0 would not stop their NaNs.
Tensor only_rows(const Tensor& is_kept, const Tensor& x);

}  // namespace weft::detail

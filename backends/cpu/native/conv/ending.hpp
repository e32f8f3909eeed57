// What a convolution with its channels last does to each sum, before that leaves its register.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// See detail::Convolution. With no terms, the sum is stored as it is.
struct Ending {
  const float* terms = nullptr;
  std::int64_t filters = 0;
  const float* residual = nullptr;  ///< Laid out as the result is, or null.

  /// For the part of the result that starts at that filter, and at that element.
  Ending from(std::int64_t filter, std::int64_t element) const {
    return {terms != nullptr ? terms + filter : nullptr, filters, residual != nullptr ? residual + element : nullptr};
  }
};

}  // namespace weft::cpu

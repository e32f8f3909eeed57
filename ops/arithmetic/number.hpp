// The exact value of a double or of a 64-bit integer. No built-in type holds both on every platform.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>

namespace weft::detail {

struct Number {
  Number(double value) : rounded(value) {}
  template <std::integral T>
  Number(T value) {
    // Without its last 11 bits, an integer fits a double.
    const auto last_bits = value & 2047;
    const auto rest = static_cast<double>(value - last_bits);
    rounded = rest + static_cast<double>(last_bits);
    error = static_cast<int>(last_bits) - static_cast<int>(rounded - rest);
  }

  /// For a whole number that fits.
  std::int64_t as_integer() const {
    if (rounded < 0) return static_cast<std::int64_t>(rounded) + error;
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(rounded) + error);
  }
  auto operator<=>(const Number&) const = default;

  double rounded;
  int error = 0;  ///< What `rounded` lacks. Only an integer past 2^53 has any.
};

}  // namespace weft::detail

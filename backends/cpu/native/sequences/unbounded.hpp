// A running product that may leave the range of a double, and come back.
#pragma once

#include <algorithm>
#include <cmath>

namespace weft::cpu {

/// scaled * 2^exponent. The operators keep `scaled` within what a float holds, and rarely need to touch the exponent.
struct Unbounded {
  double scaled = 0;
  int exponent = 0;

  Unbounded operator*(double factor) const {
    const double product = scaled * factor;
    if (is_moderate(product) || scaled == 0) [[likely]]
      return {product, exponent};
    const Unbounded other = normalised(factor, exponent);
    return normalised(scaled * other.scaled, other.exponent);
  }

  Unbounded operator+(double term) const {
    if (term == 0) return *this;
    if (exponent == 0 && is_moderate(scaled + term)) [[likely]]
      return {scaled + term, 0};
    const Unbounded other = normalised(term, 0);
    const int common = scaled == 0 ? other.exponent : std::max(exponent, other.exponent);
    const Unbounded sum =
        normalised(std::ldexp(scaled, exponent - common) + std::ldexp(other.scaled, other.exponent - common), common);
    return is_moderate(static_cast<double>(sum)) ? Unbounded{static_cast<double>(sum), 0} : sum;
  }

  explicit operator double() const {
    // Most long products have vanished, and ldexp is slow.
    constexpr int vanished = -1300;
    if (exponent == 0) return scaled;
    return exponent < vanished && std::isfinite(scaled) ? scaled * 0 : std::ldexp(scaled, exponent);
  }
  explicit operator float() const { return static_cast<float>(static_cast<double>(*this)); }

 private:
  static bool is_moderate(double x) { return std::abs(x) >= 0x1p-100 && std::abs(x) <= 0x1p100; }

  static Unbounded normalised(double x, int exponent) {
    constexpr int largest_exponent = 1 << 29;
    int own = 0;
    const double fraction = std::isfinite(x) ? std::frexp(x, &own) : x;
    return {fraction, std::clamp(exponent + own, -largest_exponent, largest_exponent)};
  }
};

}  // namespace weft::cpu

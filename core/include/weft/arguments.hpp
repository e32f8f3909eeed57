/// @file
/// The types of some arguments. You pass an int, a bool or a number, and one of the wrong kind does not compile.
#pragma once

#include <weft/shape.hpp>

#include <compare>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace weft {

/// One axis, counted from the last if it is negative. It refuses a bool, so that `sort(x, true)` does not compile.
class AxisArgument {
 public:
  /// From any integer.
  template <std::convertible_to<int> T>
    requires(!std::same_as<T, bool> && !std::floating_point<T>)
  constexpr AxisArgument(T axis) : axis_(static_cast<int>(axis)) {}
  /// The axis.
  constexpr operator int() const { return axis_; }

 private:
  int axis_;
};

/// A bool that refuses other numbers, so that `mean(x, 2, 3)` does not compile.
class FlagArgument {
 public:
  /// From true or false.
  template <std::same_as<bool> T>
  constexpr FlagArgument(T flag) : flag_(flag) {}
  /// From what stands for one, such as an element of a `std::vector<bool>`.
  template <std::convertible_to<bool> T>
    requires std::is_class_v<T>
  constexpr FlagArgument(const T& flag) : flag_(flag) {}
  /// The flag.
  constexpr operator bool() const { return flag_; }

 private:
  bool flag_;
};

/// The exact value of a double or of a 64-bit integer. No built-in type holds both on every platform.
struct PlainNumber {
  /// From what stands for a number, such as an atomic one.
  template <std::convertible_to<double> T>
    requires std::is_class_v<T>
  constexpr PlainNumber(const T& value) : rounded(static_cast<double>(value)) {}
  /// From any number. By value, so that a lambda need not capture a constant.
  template <std::convertible_to<double> T>
    requires(!std::is_class_v<T>)
  constexpr PlainNumber(T value) : rounded(static_cast<double>(value)) {
    if constexpr (std::integral<T> && sizeof(T) == 8) {
      // Without its last 11 bits, an integer fits a double.
      const T last_bits = value & 2047;
      error = static_cast<int>(last_bits) - static_cast<int>(rounded - static_cast<double>(value - last_bits));
    }
  }
  /// Compares exactly.
  auto operator<=>(const PlainNumber&) const = default;

  double rounded;  ///< The nearest double.
  int error = 0;   ///< What `rounded` lacks. Only an integer past 2^53 has any.
};

}  // namespace weft

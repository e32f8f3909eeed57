/// @file
/// Lists of sizes and of axes.
#pragma once

#if __cplusplus < 202002L
#error "weft needs C++20: compile with -std=c++20"
// Unlike #error, a missing file stops the compiler.
#include <weft needs C++20>
#endif

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <vector>

namespace weft {

/// One size or axis. Takes any integer type, so that {n, 3} compiles with a size_t n.
class Extent {
 public:
  /// An unsigned value past the largest int64 saturates instead of turning negative.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Extent(T value) : value_(static_cast<std::int64_t>(value)) {
    if (std::unsigned_integral<T> && value_ < 0) value_ = std::numeric_limits<std::int64_t>::max();
  }

 private:
  friend class Shape;
  std::int64_t value_;
};

namespace detail {
struct ShapeAccess;
}

/// Up to 8 sizes or axes.
class Shape {
 public:
  /// The empty list: the shape of a scalar.
  Shape() = default;
  /// From a braced list; more than 8 entries throw.
  Shape(std::initializer_list<Extent> sizes);
  /// A lone integer is a list of one.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Shape(T size) : Shape({Extent(size)}) {}
  /// From a list built at run time.
  Shape(const std::vector<std::int64_t>& sizes);

  /// The number of entries.
  std::size_t size() const { return count_; }
  /// Whether there are no entries.
  bool empty() const { return count_ == 0; }
  /// Checked; negative counts from the end.
  std::int64_t operator[](std::int64_t i) const {
    const auto at = static_cast<std::size_t>(i < 0 ? i + static_cast<std::int64_t>(count_) : i);
    if (at >= count_) throw_out_of_range(i);
    return sizes_[at];
  }
  /// The first entry, for range-for loops.
  const std::int64_t* begin() const& { return sizes_; }
  /// One past the last entry.
  const std::int64_t* end() const& { return sizes_ + count_; }
  /// Equal temporaries share one lasting copy, so that `x.shape().begin()` pairs with `x.shape().end()`.
  const std::int64_t* begin() const&& { return lasting_copy().begin(); }
  /// One past the last entry of that copy.
  const std::int64_t* end() const&& { return lasting_copy().end(); }
  /// Equal in length and in every entry.
  bool operator==(const Shape& other) const {
    if (count_ != other.count_) return false;
    for (std::size_t i = 0; i < count_; ++i) {
      if (sizes_[i] != other.sizes_[i]) return false;
    }
    return true;
  }

 private:
  friend struct detail::ShapeAccess;
  [[noreturn]] void throw_out_of_range(std::int64_t i) const;
  const Shape& lasting_copy() const;

  std::int64_t sizes_[8] = {};
  std::size_t count_ = 0;
};

/// A list of axes. Negative axes count from the last.
using Axes = Shape;

/// Prints as [2, 3].
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace weft

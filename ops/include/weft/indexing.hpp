/// @file
/// What goes between the brackets of `x[...]`. The rules are NumPy's.
#pragma once

#include <optional>
#include <vector>

#include <weft/tensor.hpp>

namespace weft {

namespace detail {
class Selection;
}

/// Python's start:stop:step. Write `{}` for a bound that is left out, as in `Slice({}, {}, -1)`.
struct Slice {
  /// `Slice()` is the whole axis, and `Slice(2)` runs from 2 to its end.
  explicit Slice(std::optional<std::int64_t> start = {}, std::optional<std::int64_t> stop = {}, std::int64_t step = 1)
      : start(start), stop(stop), step(step) {}

  std::optional<std::int64_t> start;  ///< The first position.
  std::optional<std::int64_t> stop;   ///< The first that is left out.
  std::int64_t step;                  ///< Negative runs backwards.
};

/// The indices that name no position.
enum class Marker : std::uint8_t {
  ellipsis,  ///< All the axes that the other indices leave.
  new_axis,  ///< An axis of size 1.
};
/// Python's `...`.
inline constexpr Marker ellipsis = Marker::ellipsis;
/// Python's `None`.
inline constexpr Marker new_axis = Marker::new_axis;

/// One entry of `x[{...}]`.
class TensorIndex {
 public:
  /// One position, whose axis is dropped. Negative counts from the end.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  TensorIndex(T position) : position_(Shape(position)[0]) {}
  /// A range of positions.
  TensorIndex(const Slice& slice) : slice_(slice) {}
  /// An ellipsis or a new axis.
  TensorIndex(Marker marker) : marker_(marker) {}
  /// Integers list positions. Booleans pick where they are true, and are evaluated at once.
  TensorIndex(const Tensor& tensor) : tensor_(tensor) {}

 private:
  friend class detail::Selection;
  std::optional<std::int64_t> position_;
  std::optional<Slice> slice_;
  std::optional<Marker> marker_;
  Tensor tensor_;
};

/// A copy of x, with `values` in place of `x[indices]`. They broadcast to its shape, and take x's dtype. Where index
/// tensors name a place twice, the last value counts.
[[nodiscard]] Tensor index_put(const Tensor& x, const std::vector<TensorIndex>& indices, const Tensor& values);
/// The same with one number.
[[nodiscard]] Tensor index_put(const Tensor& x, const std::vector<TensorIndex>& indices, PlainNumber value);
/// Either of those, with one index and no braces.
template <std::convertible_to<TensorIndex> Index, class Values>
[[nodiscard]] Tensor index_put(const Tensor& x, const Index& index, const Values& values) {
  return index_put(x, std::vector<TensorIndex>{index}, values);
}

}  // namespace weft

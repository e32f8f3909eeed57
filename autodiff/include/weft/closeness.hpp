/// @file
/// Whether two tensors are equal but for rounding.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

#include <weft/tensor.hpp>

namespace weft {

/// As NumPy's and PyTorch's: whether |a - b| <= atol + rtol |b| everywhere. The shapes broadcast.
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8, FlagArgument equal_nan = false);

/// An element may be off by absolute + relative * |expected|.
struct Tolerance {
  /// Empty: 1e-4 if either tensor is f32, 1e-9 for f64, and 0 for integers.
  std::optional<double> relative = {};
  /// Empty: `relative` times the median of the expected values' distinct sizes above 0, since sums may cancel.
  std::optional<double> absolute = {};
};

/// How close one tensor is to another. NaN matches NaN, and an infinity its like.
struct Closeness {
  bool ok;                    ///< Whether the shapes are equal, and every element is within the tolerance.
  std::int64_t elements;      ///< How many were compared.
  std::int64_t mismatches;    ///< How many of those are not within it.
  double largest_error;       ///< Of any element, absolute. Infinite if only one side is NaN.
  std::int64_t element;       ///< The worst against its tolerance, row-major.
  Shape coordinates;          ///< The same element, by axis.
  double actual;              ///< Its value in the first tensor.
  double expected;            ///< And in the second.
  double allowed;             ///< How far apart those may be.
  std::string obstacle = {};  ///< If the shapes differ: both of them. Else empty.
  /// The same as `ok`.
  explicit operator bool() const { return ok; }
};
/// Names the worst element, and both of its values.
std::ostream& operator<<(std::ostream& out, const Closeness& report);

/// Evaluates both, and compares them element by element.
Closeness closeness(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

}  // namespace weft

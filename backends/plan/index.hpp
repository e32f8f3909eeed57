// Which element of a value a kernel reads, as a linear function of the kernel's flat position.
//
// A kernel starts as one loop over its elements. Views cut that loop into axes only where they must, so a chain of
// elementwise ops and reshapes stays one long vectorised loop.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include <weft/shape.hpp>

namespace weft::plan {

/// (position / unit % extent) * scale.
struct Digit {
  std::int64_t unit, extent, scale;
  auto operator<=>(const Digit&) const = default;
};

/// A number from 0 to `largest` that is known only when the kernel runs, times `scale`.
struct Unknown {
  enum class Kind : std::uint8_t { argument, lookup };
  Kind kind;
  int source;
  std::int64_t largest, scale;
  auto operator<=>(const Unknown&) const = default;
};

struct Index {
  std::int64_t constant = 0;
  std::vector<Digit> digits = {};
  std::vector<Unknown> unknowns = {};
  auto operator<=>(const Index&) const = default;

  /// The position itself, in a kernel over `count` elements.
  static Index identity(std::int64_t count);
  void add(const Index& other, std::int64_t scale);
  /// Sorts and joins terms, so that equal functions compare equal.
  void normalise();
  bool has_lookup() const;
};

/// Where a kernel's loop is cut into axes: rising, from 1 to its number of elements, each dividing the next.
using Cuts = std::vector<std::int64_t>;

/// Takes `index` as a flat index into `shape`, and gives the sum of its coordinates times `strides`. May add cuts.
/// Nothing, if that is not linear under any further cuts.
std::optional<Index> restride(const Index& index, const Shape& shape, const Shape& strides, Cuts& cuts);

}  // namespace weft::plan

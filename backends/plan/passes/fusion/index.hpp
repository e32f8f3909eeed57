// Which element of a value a kernel reads, as a linear function of the kernel's flat position.
//
// A kernel starts as one loop over its elements. Views cut that loop into axes only where they must, so a chain of
// elementwise ops and reshapes stays one long vectorised loop.
//
// Element p of transpose(x), with x of shape [4, 6], is x's element (p % 4) * 6 + p / 4. That is not linear in p, but
// it is in p's two digits, once the loop of 24 is cut at 4. So restride(identity(24), [6, 4], strides [1, 6]) turns
// the cuts {1, 24} into {1, 4, 24}, and gives the Digits {unit 1, extent 4, scale 6} and {unit 4, extent 6, scale 1}.
// Reading that as [4, 6] and transposing again would need a cut at 6. No loop nest has both, so the value is stored.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include <weft/shape.hpp>

#include "core/memory/few.hpp"

namespace weft::plan {

using detail::Few;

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
  Few<Digit, 3> digits = {};
  Few<Unknown, 1> unknowns = {};
  auto operator<=>(const Index&) const = default;

  /// The position itself, in a kernel over `count` elements.
  static Index identity(std::int64_t count);
  void add(const Index& other, std::int64_t scale);
  /// Sorts and joins terms, so that equal functions compare equal.
  void normalise();
  bool has_lookup() const;
  /// How many of the kernel's positions its digits tell apart.
  std::int64_t positions() const;
};

/// Where a kernel's loop is cut into axes: rising, from 1 to its number of elements, each dividing the next.
using Cuts = Few<std::int64_t, 5>;

/// Takes `index` as a flat index into `shape`, and gives the sum of its coordinates times `strides`. May add cuts.
/// Nothing, if that is not linear under any further cuts.
std::optional<Index> restride(const Index& index, const Shape& shape, const Shape& strides, Cuts& cuts);

}  // namespace weft::plan

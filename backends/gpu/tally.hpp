// Repeatable scatter-adds. Integers add up to the same in any order, so each place gets a fixed-point tally.
// The kernel that scatters runs twice: once to find the largest term of each place, which sets that place's scale, and
// once to add. A last kernel adds the tallies to the places. With a million terms in all, a tally of f32 keeps 41 bits
// below its largest term, and one of f64 twice as many.
#pragma once

#include <string_view>

#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

struct Tallies {
  Slot slot, places;
  DType dtype;
  std::int64_t count;
  int bits;  ///< Of a term, which leaves room for the sum.
};

/// Cleared tallies for the `count` elements of `places`, which get at most `terms` terms in all.
Tallies add_tallies(Recipe& recipe, Slot places, DType dtype, std::int64_t count, std::int64_t terms);
/// Defines TALLY(type, tallies, place, term, bits, is_adding).
std::string tally_source(bool has_f64);
/// Adds the call that ends the tallies.
void add_settling(Recipe& recipe, const Tallies& tallies);

}  // namespace weft::gpu

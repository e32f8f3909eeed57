// Many additions to one f32 lose their low bits: two million tenths come to 4% too much. Where a box's updates pile
// up they are summed in f64 first, and the destination gets one addition for them all.
#pragma once

#include "backends/cpu/interpret/walk.hpp"

namespace weft::cpu {

/// Whether many updates go to one place.
bool pile_up(const float* updates, const Walk& walk);
/// Writes them to `out` with each place's sum in one of its lanes and zeros in the others, and returns `out`.
const float* sum_piles(float* out, const float* updates, const Walk& walk);
/// Whether several lanes in a row fall on each element, as when a picture is enlarged. Added as vectors, they would
/// wait for each other's stores.
bool are_crowded(const Taps& taps);

}  // namespace weft::cpu

// Seeded random graphs, on which a backend has to agree with the reference.
#pragma once

#include <weft/weft.hpp>

namespace weft::test {

/// Views, broadcasts, gathers, scatters, reductions, whole ops, shared values, several outputs, sizes of 0 and 1, in
/// f32 and f64, with gradients for leaves and intermediates. The backend also reads values while the graph is built;
/// the reference does not. Every eighth graph is large enough for several tiles and tasks.
void check_random_graphs(Backend backend, int first_seed, int count, void (*evaluate)(const Tensors&) = eval);

}  // namespace weft::test

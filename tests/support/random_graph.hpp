// Seeded random graphs, on which a backend has to agree with the reference.
#pragma once

#include <weft/backend.hpp>

namespace weft::test {

/// Views, broadcasts, gathers, scatters, reductions, shared values, several outputs and empty tensors, in values
/// and gradients. Every eighth graph is large enough for several tiles and tasks.
void check_random_graphs(Backend backend, int first_seed, int count);

}  // namespace weft::test

// scan's plain twin, and bodies to compare the two on.
#pragma once

#include "support/tensors.hpp"

namespace weft::test {

using Turn = std::function<Scanned(const Tensors&, const Tensors&)>;

/// What scan gives, from a copy of the body for each turn.
Scanned by_hand(const Turn& body, Tensors carry, const Tensors& inputs, const ScanOptions& options = {});

/// Checks scan against by_hand for a random body: its results, and its derivatives up to that order.
void check_random_scan(unsigned seed, int order = 2);

}  // namespace weft::test

// Keeping laziness cheap in memory. A pending value holds everything that it is made from, and a tracked one its whole
// tape, so a loop that collects losses or predictions would hold every step's weights and batch.
//
// Each thread lists the nodes that are much smaller than what they hold. When memory has grown by some megabytes, its
// next op looks at the older ones. If they alone keep that much alive, it evaluates them, and releases the tapes of
// those that are two steps old.
#pragma once

#include "core/graph/node.hpp"

namespace weft::detail {

/// Set while this thread makes nodes that an evaluation is about to consume.
inline constinit thread_local bool is_evaluating = false;

/// For every new node. Lists it if it is small beside what it holds.
void watch_if_small(const std::shared_ptr<const Node>& node);

/// Lets an evaluated tensor go of its tape, if that reads a value which a parameter had two steps ago or earlier.
/// The last step's tape stays, since another optimiser may still need it.
void release_old_tape(const Tensor& tensor);

}  // namespace weft::detail

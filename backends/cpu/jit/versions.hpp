// A routine's compiled calls as one graph of vector instructions, in a general and a fast version.
#pragma once

#include "backends/cpu/jit/builder.hpp"
#include "backends/cpu/jit/segments.hpp"

namespace weft::cpu::jit {

struct Versions {
  Builder graph;
  /// For each segment: its stores, sums and guard, whose operands are nodes of the graph.
  std::vector<Code> general = {}, fast = {};
  /// The segment with the guard. The versions are the same before it, and everywhere if there is none.
  std::optional<int> guarded = {};
};

/// A gather's `place` is the first call that loads from the same tile offset.
Versions build_versions(const std::vector<LoopCall>& calls, const Segmentation& segmentation, int lane_bytes);

}  // namespace weft::cpu::jit

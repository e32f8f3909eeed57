// From a routine's segments to vector code.
#pragma once

#include "backends/cpu/jit/segments.hpp"
#include "backends/cpu/jit/vector_code.hpp"

namespace weft::cpu::jit {

/// A loop over a tile's vectors, which runs one of two versions for each. Both give the same bits.
struct VectorLoop {
  enum class Choice : std::uint8_t {
    none,      ///< The fast version is right for every vector, padding and all.
    by_count,  ///< The general one takes a last vector that is partly padding.
    by_guard,  ///< And those that fail the fast one's guard. If there are `flags`, the choice is noted in them.
    by_flags,  ///< As an earlier loop noted, since the two versions pass different values on.
  };
  Choice choice = Choice::none;
  Code fast = {}, general = {};
  int flags = -1;  ///< A register of the routine.
  /// The registers that point straight into buffers. What follows the tile there is prefetched.
  std::vector<int> streams = {};
};

/// Replaces each segment's calls by a compiled one, which has no code yet. That call's `immediate` numbers its loop.
std::vector<VectorLoop> lower(Routine& routine, const Segmentation& segmentation);

std::string to_text(const VectorLoop& loop);

}  // namespace weft::cpu::jit

// Which of a routine's calls are compiled, and where.
//
// A segment is a run of calls at one nesting that becomes one loop over the tile's vectors, with its values in vector
// registers. It takes maps, gathers and running sums. The rest stay calls to precompiled loops, before, between and
// after the segments: the rarer elementary functions, what does not fit the lanes, scatters, and what is uniform.
#pragma once

#include "backends/cpu/interpreter/routine.hpp"

namespace weft::cpu::jit {

/// Calls run in this order. Odd phases are segments.
struct Moment {
  int nesting, phase;
  auto operator<=>(const Moment&) const = default;
};

struct Segment {
  Moment moment;
  Width width;
  std::vector<int> calls;
};

struct Segmentation {
  std::vector<Segment> segments;
  // For each call.
  std::vector<Moment> moments;
  std::vector<bool> is_exported;  ///< Whether a precompiled loop reads its result.

  bool is_compiled(int call) const { return moments[call].phase % 2 == 1; }
};

/// Call i makes register i. Precompiled loops run as early as they can and compiled calls as late, so that few values
/// pass between them. Stores and scatters come last, in their order.
Segmentation find_segments(const std::vector<LoopCall>& calls, int lane_bytes);

}  // namespace weft::cpu::jit

// From a routine's segments to vector code.
#pragma once

#include "backends/cpu/jit/segments.hpp"
#include "backends/cpu/jit/vector_code.hpp"

namespace weft::cpu::jit {

/// Replaces each segment's calls by a compiled one, which has no code yet. That call's `immediate` numbers its loop.
std::vector<VectorLoop> lower(Routine& routine, const Segmentation& segmentation);

}  // namespace weft::cpu::jit

// The leaf loop of partial_results.hpp, compiled for each instruction set.
#pragma once

#include "backends/cpu/simd/isa.hpp"
#include "backends/cpu/tasks/interval.hpp"
#include "core/graph/opcode.hpp"

namespace weft::cpu {

/// One task's result for some consecutive elements of a total.
struct Partial {
  const void* elements;
  Interval covers;
};

/// Elements folded at a time: their running totals stay in the first-level cache.
inline constexpr int fold_length = 1024;

/// Writes the elements of `total` in `span`, which is at most fold_length long. Every partial overlaps it.
using FoldLoop = void (*)(const Partial* partials, std::int64_t count, Interval span, void* total);

struct FoldLoops {
  FoldLoop (*find)(detail::Reduction reduction, DType dtype);
};
WEFT_PER_ISA(FoldLoops, fold_loops)

}  // namespace weft::cpu

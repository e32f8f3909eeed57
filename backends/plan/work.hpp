// How much one launch of a kernel computes and moves, for a profile.
#pragma once

#include "backends/plan/pipeline.hpp"

namespace weft::plan {

/// Each floating elementwise operation and each term of a sum counts 1, and a multiply-add 2. A native kernel or a
/// user's counts as its composition does; `snapshot` has the traces that the lowered graph has lost.
std::int64_t flops_of(const Kernel& kernel, const Graph& lowered, const Graph& snapshot, const Device& device);
/// Of the elements that it reads and writes, each once.
std::int64_t bytes_moved_by(const Kernel& kernel, const Graph& lowered);

}  // namespace weft::plan

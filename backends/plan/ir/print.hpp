// The planner's data as text, for WEFT_LOG=ir and for tests. docs/architecture.md explains the notation.
#pragma once

#include <string>

#include "backends/plan/ir/schedule.hpp"

namespace weft::plan {

std::string to_text(const Graph& graph);
std::string to_text(const Program& program);
/// Each kernel, with its program if it has one.
std::string to_text(const Graph& graph, const Schedule& schedule);
std::string to_text(const Allocation& allocation);

/// "program 3x64", with the extents of its loops, or "matmul", "native" or "primitive".
std::string kind_of(const Kernel& kernel);

}  // namespace weft::plan

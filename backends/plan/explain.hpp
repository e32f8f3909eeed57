// Plans as users see them: through explain, to_dot and the log.
#pragma once

#include <string>

#include "backends/plan/pipeline.hpp"
#include "backends/plan/snapshot.hpp"

namespace weft::plan {

/// The types of its outputs.
std::string stored_by(const Graph& graph, const Kernel& kernel);
/// One line: what kind of kernel it is, what it stores and what it computes.
std::string describe(const Graph& graph, const Kernel& kernel);
std::string as_table(const Snapshot& snapshot, const Device& device);
std::string as_dot(const Snapshot& snapshot, const Device& device);

}  // namespace weft::plan

#pragma once

#include "backends/plan/device.hpp"

namespace weft::plan {

struct Lowered {
  Graph graph;
  Schedule schedule;
  Allocation allocation;
};

/// Runs every pass, in order. Prepares and launches nothing.
/// After each, WEFT_LOG=ir prints and verifies what it gave, and WEFT_VERIFY=on only verifies it.
Lowered lower(Graph graph, const Device& device);

}  // namespace weft::plan

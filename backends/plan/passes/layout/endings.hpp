// What follows a convolution and can run in its registers: a bias, a frozen batch norm, a residual and a clamp.
#pragma once

#include <array>

#include "backends/plan/ir/graph.hpp"

namespace weft::plan {

/// clamp((conv + offsets) / root * scale + shift + residual, low, high). Each is a value, or -1 if it is missing. All
/// but the residual are the same for all of a filter's results.
struct Ending {
  struct Offset {
    int value = -1;
    bool is_subtracted = false;
  };
  int conv = -1;
  std::array<Offset, 2> offsets = {};
  int root = -1, scale = -1, shift = -1, residual = -1, low = -1, high = -1;
};

/// By the value that each ends in, or by the convolution if nothing follows that. Nothing else reads what lies between.
List<Ending> find_endings(const Graph& graph, const std::vector<bool>& is_conv);

/// The terms of a detail::Convolution. `new_ids` leads from the ending's values into this graph.
int append_terms(Graph& graph, const Ending& ending, const List<int>& new_ids);

}  // namespace weft::plan

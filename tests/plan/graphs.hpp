// Small graphs for the planner's tests, written with public ops.
#pragma once

#include "backends/cpu/device.hpp"
#include "backends/plan/ir/print.hpp"
#include "backends/plan/ir/verify.hpp"
#include "backends/plan/passes/passes.hpp"
#include "backends/plan/snapshot.hpp"
#include "support/tensors.hpp"

namespace weft::test {

/// A tensor that exists already, and so is an input of the graph.
inline Tensor input(const Shape& shape, DType dtype = DType::f32) {
  std::mt19937 random(0);
  return uniform(random, shape, dtype);
}

inline plan::Graph graph_of(const Tensors& outputs) { return plan::Snapshot(outputs, Backend::cpu).graph(); }

/// Checks that the IR is valid, and prints as `expected`, which starts with a newline.
template <class... Ir>
void check_ir(const std::string& expected, const Ir&... ir) {
  plan::verify(ir...);
  CHECK("\n" + plan::to_text(ir...) == expected);
}

}  // namespace weft::test

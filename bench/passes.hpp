// What is timed for each workload.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "oracle/runner/cases.hpp"

namespace weft::bench {

struct Pass {
  std::string name;  ///< forward, backward (the result and the gradients together) or step.
  /// What exists before the call: inputs and the cotangent, or inputs, parameters and the optimiser's state.
  std::function<Tensors()> held;
  /// Builds the graph and evaluates it. This is the timed call.
  std::function<Tensors()> run;
  /// The result, then the gradients, for comparing with the peers.
  std::function<Tensors()> results;
};

std::vector<Pass> passes_of(const cases::Case& workload, Impl impl);

/// A whole optimiser step. time_pytorch.py defines the same ones.
Pass training_step(const cases::Case& workload);

/// The same op workload with about `factor` times the pixels.
cases::Case enlarged(cases::Case workload, double factor);

}  // namespace weft::bench

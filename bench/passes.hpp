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

enum class Form {
  fused,
  composed,
  lesson,  ///< A user's composite of public ops: examples/lessons/3_composite_sampler.hpp.
  layers,  ///< A model from weft's own layers.
  bf16,    ///< The same under a PrecisionScope.
};

/// None if the workload has no such form.
std::vector<Pass> passes_of(const cases::Case& workload, Form form);

/// A user's formula, by its workload's name. It has only a composed form.
Function formula(const std::string& name);

/// A whole optimiser step. time_pytorch.py defines the same ones.
Pass training_step(const cases::Case& workload);

/// A network's training step, or its inference.
Pass model_pass(const cases::Case& workload, Form form);
/// A training step through a recurrence, or an epoch of them.
Pass loop_pass(const cases::Case& workload);
/// A warp or a resize of frames with their channels last.
Pass camera_pass(const cases::Case& workload);
/// One op of the sweep.
Pass plain_pass(const cases::Case& workload);

/// Noise around `offset`, from a formula that time_pytorch.py shares, so that both sides start from the same weights.
Tensor shared_weight(const Shape& shape, double offset = 0);
Parameters with_shared_weights(Parameters parameters);
Pass adam_step(const Tensors& data, const Parameters& parameters, const std::function<Tensor()>& loss,
               double rate = 1e-3);

/// The same op workload with about `factor` times the pixels.
cases::Case enlarged(cases::Case workload, double factor);

}  // namespace weft::bench

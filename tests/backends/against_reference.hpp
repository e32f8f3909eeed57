// Checking what the cpu backend makes of a whole graph.
#pragma once

#include "backends/cpu/tasks/threads.hpp"
#include "support/tensors.hpp"

namespace weft::test {

using Build = std::function<Tensors()>;

inline Tensors evaluated_for(int threads, const Build& build) {
  cpu::TaskProbe probe = {threads};
  cpu::task_probe = &probe;
  Tensors outputs = build();
  eval(outputs);
  cpu::task_probe = nullptr;
  return outputs;
}

/// Checks the values, and that their bits are the same on few threads and many.
inline void check_against_reference(const Build& build, double tolerance = 2e-5) {
  const Tensors few = evaluated_for(1, build), many = evaluated_for(64, build);
  const BackendScope use(Backend::reference);
  const Tensors expected = build();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    check_close(few[i], expected[i], tolerance);
    check_close(many[i], few[i]);
  }
}

/// Each thread has scratch memory of its own.
inline Stats cost_on_one_thread(const Tensors& outputs) {
  set_num_threads(1);
  const Stats cost = cost_of(outputs);
  set_num_threads(64);
  return cost;
}

inline Tensors with_gradients(const Tensor& result, const Tensors& inputs) {
  Tensors all = grad(sum(square(result)), inputs);
  all.push_back(result);
  return all;
}

}  // namespace weft::test

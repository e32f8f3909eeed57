// The upward seams: core declares these, and higher layers define them. So it is with eval and <weft/backend.hpp>.
#pragma once

#include <weft/backend.hpp>

namespace weft::detail {

/// Where this thread evaluates. Defined by backends.
Backend current_backend();

/// Whether a FindNanScope or WEFT_FIND_NAN asks this thread to call check_for_nan. Both are defined by autodiff.
bool finds_nan();
/// Throws if a value holds a NaN, naming where that was born. `values` are what `outputs` are about to get.
void check_for_nan(const Tensors& outputs, const Tensors& values);

/// While a thread has one, the public parallel_for runs its tasks there, in an order that some number of threads could
/// give. check_op thus finds a dependence on the order on any machine, and at every run.
struct TaskOrder {
  int threads;  ///< What num_threads says.
  bool is_reversed;
};
inline constinit thread_local const TaskOrder* task_order = nullptr;

}  // namespace weft::detail

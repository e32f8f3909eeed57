// The stand-in driver's settings and counters.
#pragma once

#include <atomic>
#include <cstddef>

struct StandIn {
  /// A quarter of the memory that it reports, as if other programs held the rest.
  static constexpr std::size_t free_bytes = 16 << 20;
  int architecture = 90;  ///< 0 for no GPU.
  bool kernels_fail = false, blas_fails = false;
  std::atomic<int> violations, cubins, ptx_modules, launches, products;
  std::atomic<int> waits;  ///< Calls that block until the stream is empty.
};
StandIn& stand_in();

/// How many contexts this thread has pushed and not popped.
int context_depth();

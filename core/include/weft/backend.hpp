/// @file
/// Where graphs run, and what they cost.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <weft/tensor.hpp>

namespace weft {

/// Where graphs are evaluated.
enum class Backend {
  reference,  ///< xtensor, one primitive at a time: the plain meaning of every graph.
  cpu,        ///< The default: merges ops into programs, and runs them on xsimd and TBB.
  opencl,     ///< An OpenCL 1.2 device, a GPU if there is one.
  cuda,       ///< The first NVIDIA GPU.
};

/// Whether this build and this machine can run the backend.
bool is_available(Backend backend);

/// Chooses where this thread evaluates until the scope ends. WEFT_BACKEND sets the default.
class BackendScope {
 public:
  /// Throws if the backend is not available, saying what is missing.
  [[nodiscard]] explicit BackendScope(Backend backend);
  /// Restores the choice from before.
  ~BackendScope();
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;

 private:
  std::optional<Backend> previous_;
};

/// Until the scope ends, this thread's evaluations on a GPU give the same bits at every run, as those on the CPU always
/// do. Scatter-adds and a sampler's gradient for its image then take longer. WEFT_REPEATABLE=1 sets the default.
class RepeatableScope {
 public:
  /// With `false`, they add in whatever order their threads come.
  [[nodiscard]] explicit RepeatableScope(bool is_on = true);
  /// Restores the choice from before.
  ~RepeatableScope();
  RepeatableScope(const RepeatableScope&) = delete;
  RepeatableScope& operator=(const RepeatableScope&) = delete;

 private:
  std::optional<bool> previous_;
};

/// What matrix products and convolutions of f32 multiply.
enum class Precision : std::uint8_t {
  f32,   ///< The default.
  bf16,  ///< Operands that are rounded to 8 bits of precision. The sums and the results stay f32.
};

/// Whether this CPU multiplies in that precision.
bool is_available(Precision precision);

/// Lets the products and convolutions that this thread calls until the scope ends, and their gradients, round their
/// operands wherever the hardware makes that faster. It does not matter where they are evaluated.
class PrecisionScope {
 public:
  /// With Precision::f32, nothing is rounded.
  [[nodiscard]] explicit PrecisionScope(Precision precision = Precision::bf16);
  /// Restores the choice from before.
  ~PrecisionScope();
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;

 private:
  bool did_round_;
};

/// Sets how much memory the cpu backend may fill with copies of unchanged weights, laid out for its kernels. The
/// default is 1 GiB. A copy that exists stays until its weight is gone. Results are the same under any limit.
void set_weight_cache_limit(std::int64_t bytes);

/// Sets how many threads the cpu backend may use. WEFT_NUM_THREADS sets the default.
void set_num_threads(int count);
/// How many it uses: no more than there are cores.
int num_threads();

/// Calls body(0) to body(count - 1) on weft's threads, in any order, and rethrows what one of them throws.
/// A call should take a microsecond or more, as a row of an image does.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t index)>& body);
/// The same for ranges of `grain` indices, of which the last may be shorter. They do not depend on the threads.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t begin, std::int64_t end)>& body);

/// Counters for the whole process.
struct Stats {
  std::int64_t kernels;                 ///< Launched so far, native ones included.
  std::int64_t native_kernels;          ///< Launches of hand-written kernels.
  std::int64_t plans_built;             ///< Misses of the plan cache.
  std::int64_t live_bytes;              ///< In tensors and scratch buffers now.
  std::int64_t peak_bytes;              ///< Since reset_peak_bytes().
  std::int64_t graph_bytes = 0;         ///< In the ops that tensors hold now, without their elements.
  std::int64_t peak_graph_bytes = 0;    ///< Since reset_peak_bytes(), to within 200 KB.
  std::int64_t plan_bytes = 0;          ///< In cached plans and their kernels: an estimate.
  std::int64_t weight_cache_bytes = 0;  ///< See set_weight_cache_limit. They are not among the live bytes.
};
/// The counters as they stand.
Stats stats();
/// Starts the peaks again from the bytes that are live now.
void reset_peak_bytes();

/// The plan, a kernel a row, with what each computes. Runs nothing.
std::string explain(const Tensors& outputs);
/// The graph for Graphviz, a cluster a kernel. Runs nothing.
std::string to_dot(const Tensors& outputs);

}  // namespace weft

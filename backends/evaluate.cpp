// What core declares and leaves to the backends: evaluation, the choice of backend, and the counters.
#include "backends/cpu/device.hpp"
#include "backends/cpu/simd/isa.hpp"
#include "backends/gpu/device.hpp"
#include "backends/plan/explain.hpp"
#include "backends/plan/plan.hpp"
#include "backends/reference/device.hpp"
#include "core/error.hpp"
#include "core/graph/evaluation.hpp"
#include "core/graph/release.hpp"
#include "core/setting.hpp"

namespace weft {
namespace {

constinit thread_local std::optional<Backend> scoped_backend;
constinit thread_local std::optional<bool> scoped_repeatability;

bool is_gpu(Backend backend) { return backend == Backend::opencl || backend == Backend::cuda; }

bool is_repeatable() {
  if (scoped_repeatability) return *scoped_repeatability;
  static const bool by_default = detail::is_switched_on("WEFT_REPEATABLE", false);
  return by_default;
}

Backend backend_from_environment() {
  const std::string_view name = detail::setting("WEFT_BACKEND");
  if (name.empty() || name == "cpu") return Backend::cpu;
  if (name == "reference") return Backend::reference;
  if (name == "opencl") return Backend::opencl;
  if (name == "cuda") return Backend::cuda;
  detail::fail("WEFT_BACKEND", "expected reference, cpu, opencl or cuda, got {}", name);
}

const plan::Device& device_of(Backend backend, bool tallies = false) {
  switch (backend) {
    case Backend::reference: return reference::device();
    case Backend::cpu: return cpu::device();
    case Backend::opencl:
    case Backend::cuda: return gpu::device(backend, tallies);
  }
  detail::fail("BackendScope", "expected a Backend, got {}", static_cast<int>(backend));
}

template <class Action>
auto with_snapshot(const char* op, const Tensors& outputs, const Action& action) {
  for (const Tensor& output : outputs) detail::node_of(op, output);
  const Backend backend = detail::current_backend();
  const bool tallies = is_gpu(backend) && is_repeatable();
  const plan::Device& device = device_of(backend, tallies);
  // The ops of a decomposition are the planner's work, not the program's.
  const detail::OriginScope scope({.op = op});
  const detail::Scoped evaluating(detail::is_evaluating, true), taping(detail::is_tape_off, false);
  const detail::Timer timer(detail::Phase::planning);
  try {
    return action(plan::Snapshot(outputs, backend, tallies), device);
  } catch (const std::bad_alloc&) {
    detail::fail(op, "out of memory");
  }
}

}  // namespace

Backend detail::current_backend() {
  if (scoped_backend) return *scoped_backend;
  static const Backend by_default = backend_from_environment();
  return by_default;
}

void eval(const Tensors& outputs) {
  if (std::ranges::all_of(outputs, [](const Tensor& x) { return detail::node_of("eval", x).is_evaluated.load(); }))
    return;
  with_snapshot("eval", outputs, [&](const plan::Snapshot& snapshot, const plan::Device& device) {
    try {
      const auto found = plan::find_plan(snapshot, device);
      const auto notes = detail::is_profiling() ? plan::notes_for(*found, snapshot, device) : nullptr;
      detail::List<detail::BufferPtr> results = plan::run_plan(*found, snapshot.supplies(), device, notes.get());
      if (detail::finds_nan()) snapshot.check_for_nan(outputs, results);
      snapshot.publish(std::move(results));
    } catch (...) {
      snapshot.report_failure();
      throw;
    }
  });
}

std::string explain(const Tensors& outputs) { return with_snapshot("explain", outputs, plan::as_table); }
std::string to_dot(const Tensors& outputs) { return with_snapshot("to_dot", outputs, plan::as_dot); }

bool is_available(Backend backend) {
  try {
    device_of(backend);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool is_available(Precision precision) { return precision == Precision::f32 || cpu::multiplies_bf16(); }

PrecisionScope::PrecisionScope(Precision precision)
    : did_round_(std::exchange(detail::current_origin.rounds, precision == Precision::bf16)) {}
PrecisionScope::~PrecisionScope() { detail::current_origin.rounds = did_round_; }

BackendScope::BackendScope(Backend backend) : previous_(scoped_backend) {
  device_of(backend);
  scoped_backend = backend;
}
BackendScope::~BackendScope() { scoped_backend = previous_; }

RepeatableScope::RepeatableScope(bool is_on) : previous_(std::exchange(scoped_repeatability, is_on)) {}
RepeatableScope::~RepeatableScope() { scoped_repeatability = previous_; }

Stats stats() {
  return {plan::counters.kernels,     plan::counters.native_kernels, plan::counters.plans_built,
          detail::live_bytes(),       detail::peak_bytes(),          detail::graph_bytes(),
          detail::peak_graph_bytes(), plan::cached_bytes(),          detail::layout_bytes()};
}

void reset_peak_bytes() {
  detail::reset_peak_live_bytes();
  detail::reset_peak_graph_bytes();
}

}  // namespace weft

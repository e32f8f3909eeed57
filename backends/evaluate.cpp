// What core declares and leaves to the backends: evaluation, the choice of backend, and the counters.
#include <cstdlib>

#include "backends/cpu/device.hpp"
#include "backends/gpu/device.hpp"
#include "backends/plan/plan.hpp"
#include "core/error.hpp"
#include "core/evaluation.hpp"

namespace weft {
namespace {

constinit thread_local std::optional<Backend> scoped_backend;

Backend backend_from_environment() {
  const char* setting = std::getenv("WEFT_BACKEND");
  if (setting == nullptr || *setting == '\0') return Backend::cpu;
  const auto* name = std::ranges::find(plan::backend_names, setting);
  if (name == plan::backend_names.end()) {
    detail::fail("WEFT_BACKEND", "expected reference, cpu, opencl or cuda, got ", setting);
  }
  return static_cast<Backend>(name - plan::backend_names.begin());
}

plan::Target target_of(Backend backend) {
  switch (backend) {
    case Backend::reference: return {backend, nullptr};
    case Backend::cpu: return {backend, &cpu::device()};
    case Backend::opencl:
    case Backend::cuda: return {backend, &gpu::device(backend)};
  }
  detail::fail("BackendScope", "expected a Backend, got ", static_cast<int>(backend));
}

template <class Action>
auto with_snapshot(const char* op, const Tensors& outputs, const Action& action) {
  for (const Tensor& output : outputs) detail::node_of(op, output);
  const plan::Target target = target_of(detail::current_backend());
  try {
    return action(plan::Snapshot(outputs, target.backend), target);
  } catch (const std::bad_alloc&) {
    detail::fail(op, "out of memory");
  }
}

plan::Lowered lowered(const plan::Snapshot& snapshot, const plan::Target& target) {
  return plan::lower(snapshot.graph(), target);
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
  with_snapshot("eval", outputs, [](const plan::Snapshot& snapshot, const plan::Target& target) {
    snapshot.publish(plan::run_plan(*plan::find_plan(snapshot, target), snapshot.supplies(), target));
  });
}

std::string explain(const Tensors& outputs) { return plan::as_table(with_snapshot("explain", outputs, lowered)); }
std::string to_dot(const Tensors& outputs) { return plan::as_dot(with_snapshot("to_dot", outputs, lowered)); }

bool is_available(Backend backend) {
  try {
    target_of(backend);
    return true;
  } catch (const Error&) {
    return false;
  }
}

BackendScope::BackendScope(Backend backend) : previous_(scoped_backend) { scoped_backend = target_of(backend).backend; }
BackendScope::~BackendScope() { scoped_backend = previous_; }

Stats stats() {
  return {plan::counters.kernels, plan::counters.native_kernels, plan::counters.plans_built, detail::live_bytes(),
          detail::peak_bytes()};
}

}  // namespace weft

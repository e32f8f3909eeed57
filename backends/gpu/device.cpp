// Runs recipes on a Runtime.
#include "backends/gpu/device.hpp"

#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "backends/gpu/matmul.hpp"
#include "backends/gpu/native/table.hpp"
#include "backends/gpu/pool.hpp"
#include "backends/gpu/printer.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

using KernelPtr = std::shared_ptr<const Kernel>;

/// Compiled kernels by source. Sizes are arguments, so plans for many shapes share one.
class KernelCache {
 public:
  KernelPtr get(const Runtime& runtime, const std::string& source) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = kernels_.find(source); found != kernels_.end()) return found->second;
    }
    KernelPtr kernel = runtime.compile(source);  // Slow, so other threads are not kept waiting.
    const std::lock_guard lock(mutex_);
    if (kernels_.size() >= capacity) {
      std::erase_if(kernels_, [](const auto& entry) { return entry.second.use_count() == 1; });
    }
    return kernels_.try_emplace(source, std::move(kernel)).first->second;
  }

  std::vector<std::string> sources() {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> all;
    all.reserve(kernels_.size());
    for (const auto& entry : kernels_) all.push_back(entry.first);
    return all;
  }

 private:
  static constexpr std::size_t capacity = 4096;  // Past it, those that no plan holds are dropped.
  std::mutex mutex_;
  std::unordered_map<std::string, KernelPtr> kernels_;
};

/// A recipe with its kernels compiled and its tables on the device.
struct Prepared {
  Recipe recipe;
  std::vector<KernelPtr> kernels;
  std::vector<std::unique_ptr<Memory>> tables;
};

/// Where the evaluation that this thread is running keeps its BadIndex, once a kernel has asked for one.
thread_local std::optional<Memory>* current_report = nullptr;

class GpuDevice : public plan::Device {
 public:
  GpuDevice(Backend backend, std::unique_ptr<Runtime> runtime)
      : backend_(backend), runtime_(std::move(runtime)), pool_(*runtime_) {}

  plan::Capabilities capabilities() const override {
    return {.name = backend_ == Backend::cuda ? "cuda" : "opencl",
            .fuses = true,
            // It costs a round trip to the host.
            .user_kernels = plan::Capabilities::UserKernels::on_request,
            // The driver's compiler is told that a kernel's buffers do not overlap.
            .overwrites_inputs = false,
            // OpenCL promises room for 128. The rest is for the report of a bad index, and a few sizes.
            .most_bindings = 112,
            .widens_scatters = runtime_->adds_f64()};
  }

  bool has_native(const plan::NativeRequest& request) const override { return find_native(request) != nullptr; }

  plan::Launch prepare(const plan::Work& work) const override {
    if (const auto* native = std::get_if<plan::NativeRequest>(&work))
      return prepare(find_native(*native)(*native, capabilities()));
    if (const auto* matmul = std::get_if<plan::MatmulRequest>(&work)) return prepare(matmul_recipe(*matmul));
    return prepare(program_recipe(std::get<plan::Program>(work)));
  }

  plan::BufferPtr allocate(std::int64_t bytes) const override {
    return std::make_shared<plan::Buffer>(backend_, std::make_unique<Memory>(pool_, bytes), bytes);
  }

  void run(const std::function<void()>& launches) const override {
    std::optional<Memory> report;
    // A CustomOp's kernel may evaluate in turn.
    std::optional<Memory>* const outer = std::exchange(current_report, &report);
    try {
      launches();
    } catch (...) {
      current_report = outer;
      runtime_->wait();  // Leaves nothing running if the program now ends.
      throw;
    }
    current_report = outer;
    runtime_->wait();
    if (!report) return;
    BadIndex bad{};
    runtime_->download(&bad, report->pointer(), sizeof(bad));
    if (bad.is_found != 0) detail::throw_bad_index(*bad.check, bad.index, bad.size);
  }

  void finish() const override { runtime_->wait(); }

  std::vector<std::string> sources() const { return cache_.sources(); }

 private:
  plan::Launch prepare(Recipe recipe) const {
    const auto prepared = std::make_shared<Prepared>();
    std::int64_t held_bytes = 0;
    for (KernelCall& call : recipe.calls) {
      prepared->kernels.push_back(cache_.get(*runtime_, std::exchange(call.source, {})));
      held_bytes += plan::bytes_held_by(call.parameters);
    }
    for (const auto& table : std::exchange(recipe.tables, {})) {
      held_bytes += std::ssize(table);
      prepared->tables.push_back(std::make_unique<Memory>(pool_, table.data(), std::ssize(table)));
    }
    prepared->recipe = std::move(recipe);
    return {[this, prepared](const plan::Bindings& bindings) { launch(*prepared, bindings); }, held_bytes};
  }

  Pointer pointer_to(plan::Buffer& buffer) const {
    const auto upload = [&](const void* host) { return std::make_unique<Memory>(pool_, host, buffer.bytes()); };
    return static_cast<const Memory&>(buffer.on_device(backend_, upload)).pointer();
  }

  Pointer pointer_to_report() const {
    std::optional<Memory>& report = *current_report;
    if (!report) runtime_->clear(report.emplace(pool_, sizeof(BadIndex)).pointer(), sizeof(BadIndex));
    return report->pointer();
  }

  void launch(const Prepared& prepared, const plan::Bindings& bindings) const {
    const Recipe& recipe = prepared.recipe;
    std::vector<std::unique_ptr<Memory>> scratch;
    scratch.reserve(recipe.scratch_bytes.size());
    for (const std::int64_t bytes : recipe.scratch_bytes) scratch.push_back(std::make_unique<Memory>(pool_, bytes));

    const auto resolve = [&](Slot slot) {
      switch (slot.kind) {
        case Slot::input: return pointer_to(*bindings.inputs[slot.index]);
        case Slot::output: return pointer_to(*bindings.outputs[slot.index]);
        case Slot::scratch: return scratch[slot.index]->pointer();
        case Slot::table: return prepared.tables[slot.index]->pointer();
        case Slot::bad_index: break;
      }
      return pointer_to_report();
    };
    const detail::Overloaded bind{
        [](const Argument& fixed) { return fixed; },
        [&](Slot slot) { return argument_of(resolve(slot)); },
        [&](LaunchWord word) { return argument_of(bindings.arguments[word.index], word.dtype); },
    };

    for (const auto& [slot, bytes] : recipe.cleared) runtime_->clear(resolve(slot), bytes);
    std::vector<Argument> arguments;
    for (std::size_t i = 0; i < recipe.calls.size(); ++i) {
      arguments.clear();
      for (const Parameter& parameter : recipe.calls[i].parameters) arguments.push_back(std::visit(bind, parameter));
      prepared.kernels[i]->launch(recipe.calls[i].threads, arguments);
    }
  }

  Backend backend_;
  std::unique_ptr<Runtime> runtime_;
  mutable Pool pool_;
  mutable KernelCache cache_;
};

/// The outcome of the one attempt to open a backend.
class Opened {
 public:
  Opened(Backend backend, std::unique_ptr<Runtime> (*open)()) {
    try {
      device_.emplace(backend, open());
    } catch (const Error& error) {
      failure_ = error.what();
    }
  }
  const GpuDevice& get() const {
    if (!device_) throw Error(failure_);
    return *device_;
  }

 private:
  std::optional<GpuDevice> device_;
  std::string failure_;
};

// Never destroyed: static tensors and plans may outlive any other owner.
const GpuDevice& open_device(Backend backend) {
  if (backend == Backend::opencl) {
    static const Opened* const opencl = new Opened(backend, open_opencl);
    return opencl->get();
  }
  if (backend != Backend::cuda) detail::fail("Backend", "expected opencl or cuda, got {}", static_cast<int>(backend));
  static const Opened* const cuda = new Opened(backend, open_cuda);
  return cuda->get();
}

}  // namespace

const plan::Device& device(Backend backend) { return open_device(backend); }

std::vector<std::string> cached_sources(Backend backend) { return open_device(backend).sources(); }

}  // namespace weft::gpu

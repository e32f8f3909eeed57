#include "backends/gpu/queue.hpp"

#include <utility>

#include "backends/gpu/traffic.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

static_assert(sizeof(BadIndex) + plan::most_results_brought_back * sizeof(detail::Word) <= most_readback_bytes);

/// What an evaluation reads when its kernels have finished.
struct Ending {
  std::unique_ptr<Memory> report;  ///< Its BadIndex, once a kernel has asked for one.
  std::vector<Readback> readbacks;
};
/// Of the evaluation that this thread is running.
thread_local Ending* current_ending = nullptr;

}  // namespace

std::shared_ptr<const Kernel> KernelCache::get(const Runtime& runtime, const std::string& source) {
  std::unique_lock lock(mutex_);
  if (kernels_.size() >= capacity) {
    std::erase_if(kernels_, [](const auto& entry) {
      return entry.second.use_count() == 1 && entry.second->kernel.use_count() <= 1;
    });
  }
  std::shared_ptr<Entry>& known = kernels_[source];
  if (!known) known = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = known;
  lock.unlock();
  // Only the threads that want this kernel wait for it.
  const std::lock_guard compiling(entry->mutex);
  if (!entry->kernel) entry->kernel = runtime.compile(source);
  return entry->kernel;
}

std::vector<std::string> KernelCache::sources() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  all.reserve(kernels_.size());
  for (const auto& entry : kernels_) all.push_back(entry.first);
  return all;
}

/// A recipe with its kernels compiled and its tables on the device.
struct Queue::Prepared {
  Recipe recipe;
  std::vector<std::shared_ptr<const Kernel>> kernels;
  std::vector<std::unique_ptr<Memory>> tables;
};

plan::Launch Queue::prepare(Recipe recipe) {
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

plan::BufferPtr Queue::allocate(std::int64_t bytes) {
  return std::make_shared<plan::Buffer>(backend_, std::make_unique<Memory>(pool_, bytes), bytes);
}

void Queue::run(const std::function<void()>& launches) {
  Ending ending;
  // A CustomOp's kernel may evaluate in turn.
  Ending* const outer = std::exchange(current_ending, &ending);
  try {
    launches();
  } catch (...) {
    current_ending = outer;
    wait();  // Leaves nothing running if the program now ends.
    throw;
  }
  current_ending = outer;
  BadIndex bad{};
  if (ending.report) ending.readbacks.push_back({&bad, ending.report->pointer(), sizeof(bad)});
  wait(ending.readbacks);
  if (bad.is_found != 0) detail::throw_bad_index(*bad.check, bad.index, bad.size);
  const std::lock_guard lock(mutex_);
  if (ending.report) clean_reports_.push_back(std::move(ending.report));
}

Memory& Queue::memory_of(plan::Buffer& buffer) {
  const auto upload = [&](const void* host) { return std::make_unique<Memory>(pool_, host, buffer.bytes()); };
  return static_cast<Memory&>(buffer.on_device(backend_, upload));
}

void Queue::bring_back(plan::Buffer& buffer) {
  current_ending->readbacks.push_back(memory_of(buffer).bring_back(buffer.bytes()));
}

void Queue::wait(std::span<const Readback> readbacks) {
  ++counted.waits;
  runtime_->wait(readbacks);
}

void Queue::clear(Pointer memory, std::int64_t bytes) {
  ++counted.launches;
  runtime_->clear(memory, bytes);
}

Pointer Queue::report() {
  std::unique_ptr<Memory>& report = current_ending->report;
  if (report) return report->pointer();
  const std::lock_guard lock(mutex_);
  if (clean_reports_.empty()) {
    report = std::make_unique<Memory>(pool_, sizeof(BadIndex));
    clear(report->pointer(), sizeof(BadIndex));
  } else {
    report = std::move(clean_reports_.back());
    clean_reports_.pop_back();
  }
  return report->pointer();
}

void Queue::launch(const Prepared& prepared, const plan::Bindings& bindings) {
  const Recipe& recipe = prepared.recipe;
  std::vector<std::unique_ptr<Memory>> scratch;
  scratch.reserve(recipe.scratch_bytes.size());
  for (const std::int64_t bytes : recipe.scratch_bytes) scratch.push_back(std::make_unique<Memory>(pool_, bytes));

  const auto resolve = [&](Slot slot) {
    switch (slot.kind) {
      case Slot::input: return memory_of(*bindings.inputs[slot.index]).pointer();
      case Slot::output: return memory_of(*bindings.outputs[slot.index]).pointer();
      case Slot::scratch: return scratch[slot.index]->pointer();
      case Slot::table: return prepared.tables[slot.index]->pointer();
      case Slot::bad_index: break;
    }
    return report();
  };
  const detail::Overloaded bind{
      [](const Argument& fixed) { return fixed; },
      [&](Slot slot) { return argument_of(resolve(slot)); },
      [&](LaunchWord word) { return argument_of(bindings.arguments[word.index], word.dtype); },
  };

  for (const auto& [slot, bytes] : recipe.cleared) clear(resolve(slot), bytes);
  if (recipe.gemm) {
    ++counted.launches;
    runtime_->multiply(*recipe.gemm, resolve({Slot::input, 0}), resolve({Slot::input, 1}), resolve({Slot::output, 0}));
  }
  std::vector<Argument> arguments;
  for (std::size_t i = 0; i < recipe.calls.size(); ++i) {
    arguments.clear();
    for (const Parameter& parameter : recipe.calls[i].parameters) arguments.push_back(std::visit(bind, parameter));
    ++counted.launches;
    prepared.kernels[i]->launch(recipe.calls[i].threads, arguments);
  }
}

}  // namespace weft::gpu

// A graph compiled for one backend: its kernels, ready to launch, and the lifetimes of their buffers.
#pragma once

#include <string>

#include "backends/plan/device.hpp"
#include "backends/plan/snapshot.hpp"

namespace weft::plan {

/// What a run needs of one kernel.
struct Dispatch {
  std::shared_ptr<const Launch> launch = {};  ///< Equal programs share one.
  /// In place of that: a UserKernel or a ScanKernel.
  std::shared_ptr<const Work> supplied = {};
  bool is_native = false;
  List<int> arguments;
  KernelSlots slots;
};

/// One for each dispatch.
using KernelNotes = std::vector<detail::KernelNote>;
struct Description;

struct Plan {
  List<Dispatch> dispatches;
  List<BufferPtr> tables;
  List<std::int64_t> slot_bytes;
  List<int> outputs;
  /// For a remote device: the slots that start with a buffer that it reads, and its results that are scalars.
  List<int> sent = {}, brought_back = {};
  std::vector<std::string> log_lines = {};  ///< One for each dispatch, if they are to be logged.
  std::int64_t held_bytes = 0;              ///< About all the memory that it holds.
  /// Made when it is first profiled. Guarded by Lock::plans.
  mutable std::shared_ptr<const Description> description = {};
};

/// From the cache, if an equal one is there.
std::shared_ptr<const Launch> launch_of(const Work& work, const Device& device);
Plan make_plan(Graph graph, const Device& device);
/// The cached plan for the snapshot's key, made if there is none.
std::shared_ptr<const Plan> find_plan(const Snapshot& snapshot, const Device& device);
/// For a profile of this snapshot's run of the plan.
std::shared_ptr<const KernelNotes> notes_for(const Plan& plan, const Snapshot& snapshot, const Device& device);
/// The buffers of the graph's outputs. With notes, it times each kernel.
List<BufferPtr> run_plan(const Plan& plan, const Supplies& supplies, const Device& device,
                         const KernelNotes* notes = nullptr);

/// Of the cached plans and launches.
std::int64_t cached_bytes();

struct Counters {
  std::atomic<std::int64_t> kernels, native_kernels, plans_built;
};
inline constinit Counters counters = {};

}  // namespace weft::plan

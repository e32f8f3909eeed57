// A graph compiled for one backend: its kernels, ready to launch, and the lifetimes of their buffers.
#pragma once

#include <string>

#include "backends/plan/flatten.hpp"
#include "backends/plan/passes.hpp"

namespace weft::plan {

/// Where a plan runs. The reference backend has no Device.
struct Target {
  Backend backend;
  const Device* device;
};

struct Lowered {
  Graph graph;
  Schedule schedule;
};
/// Runs the passes. Prepares and launches nothing.
Lowered lower(Graph graph, const Target& target);

/// Buffers are known by slots. The supplied ones come first, then the tables.
struct Plan {
  struct Step {
    Launch launch = {};  ///< Empty for a user's kernel.
    std::optional<UserKernel> user_kernel = {};
    bool is_native = false;
    std::string description = {};  ///< Only if it will be logged.
    std::vector<int> inputs = {}, outputs = {}, arguments = {};
    std::vector<int> released = {};
    /// Pairs of an output and a released input whose buffer it may take over, if nothing else holds that.
    std::vector<std::pair<int, int>> overwrites = {};
  };
  std::vector<Step> steps;
  std::vector<BufferPtr> tables;
  std::vector<std::int64_t> slot_bytes;
  std::vector<int> outputs;
};

/// A plan with slots and lifetimes, whose steps cannot launch yet.
Plan assign_buffers(const Lowered& lowered, bool may_overwrite);
Plan make_plan(Graph graph, const Target& target);
/// The cached plan for the snapshot's key, made if there is none.
std::shared_ptr<const Plan> find_plan(const Snapshot& snapshot, const Target& target);
/// The buffers of the graph's outputs.
std::vector<BufferPtr> run_plan(const Plan& plan, const Supplies& supplies, const Target& target);

/// One line: what kind of kernel it is, what it stores and what it fused.
std::string describe(const Graph& graph, const Kernel& kernel);
std::string as_table(const Lowered& lowered);
std::string as_dot(const Lowered& lowered);

struct Counters {
  std::atomic<std::int64_t> kernels, native_kernels, plans_built;
};
inline constinit Counters counters = {};

}  // namespace weft::plan

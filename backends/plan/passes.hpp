// The passes from a graph to a list of kernels, a file each. plan.cpp runs them in order.
#pragma once

#include <variant>

#include "backends/plan/device.hpp"
#include "backends/plan/graph.hpp"

namespace weft::plan {

inline constexpr std::array<std::string_view, 4> backend_names = {"reference", "cpu", "opencl", "cuda"};

/// A CustomOp's kernel, found among the evaluation's supplies so that no plan keeps what it captured.
struct UserKernel {
  int binding;
  std::vector<TensorType> inputs;
};
/// One primitive alone, as the reference backend runs it. A bound value's arguments are the launch's.
struct SinglePrimitive {
  Value value;
  std::vector<TensorType> inputs;
};

struct Kernel {
  std::variant<Program, MatmulRequest, NativeRequest, UserKernel, SinglePrimitive> work;
  /// The values whose buffers it binds; -1 binds nullptr.
  std::vector<int> inputs = {}, outputs = {};
  /// Which of the evaluation's arguments it gets.
  std::vector<int> arguments = {};
  /// Every value that it computes, stored or not.
  std::vector<int> values = {};
};

struct Schedule {
  std::vector<Kernel> kernels;  ///< In the order in which they run.
  /// For each value, the one whose buffer it shares, as a reshape or an update in place; else itself.
  std::vector<int> storage;
};

/// Replaces each Call that has no native kernel on `device` (which may be null) by its decomposition, and erases
/// leaves. Throws if Impl::fused cannot be honoured.
Graph expand(Graph graph, Backend backend, const Device* device);
/// The request for a Call that stays: the op or one first derivative.
NativeRequest native_request(const Graph& graph, const Value& call);

/// Drops the values that no output needs.
Graph prune(Graph graph);
/// Makes one value of duplicates, and simplifies. Afterwards no Concat is left and nothing reads an empty value.
Graph merge(Graph graph);
/// Gives every Pad and ScatterAdd a base that nothing else reads, by copying where needed.
Graph isolate_bases(Graph graph);

/// Fuses values into kernels.
Schedule group(const Graph& graph, std::optional<int> most_bindings);
/// A kernel for every primitive.
Schedule group_singly(const Graph& graph);

}  // namespace weft::plan

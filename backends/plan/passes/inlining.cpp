#include <cstring>
#include <unordered_map>

#include "backends/plan/passes/passes.hpp"
#include "core/error.hpp"
#include "core/graph/scan.hpp"
#include "core/graph/walk.hpp"

namespace weft::plan {

using detail::Node;
using detail::node_of;

namespace {

// A copy that is the plan's and no tensor's, and so stays out of the live bytes.
BufferPtr as_table(Buffer& source) {
  const auto words = std::make_shared<List<Word>>(detail::divide_up(source.bytes(), sizeof(Word)));
  if (source.bytes() > 0) std::memcpy(words->data(), source.host(), static_cast<std::size_t>(source.bytes()));
  return std::make_shared<Buffer>(words->data(), source.bytes(), words);
}

class Inliner {
 public:
  explicit Inliner(const Device& device) : device_(device) {}

  // Recurses only as deep as decompositions call other ops.
  int add(Graph& graph, Value&& value) {
    if (value.is<prim::Leaf>()) return value.inputs[0];
    if (!value.is<prim::Call>() || detail::scan_of(value.op) != nullptr) return graph.append(std::move(value));
    if (!is_native(graph, value)) return add_decomposition(graph, value);
    if (const auto* custom = detail::custom_of(value.op))
      value.inputs.resize(value.inputs.size() - custom->trace_count());
    return graph.append(std::move(value));
  }

 private:
  /// Values are numbered through the call's inputs, and then these.
  struct Decomposition {
    List<Value> values;
    int result = 0;
  };

  bool is_native(const Graph& graph, const Value& value) const {
    const prim::Call& call = *value.as<prim::Call>();
    const std::size_t most_derivatives = call.definition->may_fuse_gradients() ? 1 : 0;
    if (value.numel() == 0 || std::ranges::any_of(value.inputs, [&](int input) { return graph[input].numel() == 0; }))
      return false;
    if (detail::runs_on_host_only(value.op)) return true;
    if (call.impl == Impl::composed || call.wrt.size() > most_derivatives) return false;
    // A user's op inside a decomposition is not among the evaluation's supplies, and stays composed.
    if (value.binding >= 0) {
      using enum Capabilities::UserKernels;
      const Capabilities::UserKernels use = device_.capabilities().user_kernels;
      if (use == preferred || (use == on_request && call.impl == Impl::fused)) return true;
    } else if (device_.has_native(native_request(graph, value))) {
      return true;
    }
    if (call.impl == Impl::fused) {
      detail::fail(call.definition->name(), "expected a native kernel for Impl::fused, got none on the {} backend",
                   device_.capabilities().name);
    }
    return false;
  }

  // Layers, and the updates of their parameters, make the same few calls over and over.
  int add_decomposition(Graph& graph, const Value& call) {
    Key key;
    add_to_key(key, call.op, false);
    key.add(call.type.dtype, call.type.shape);
    for (const int input : call.inputs) key.add(graph[input].type.dtype, graph[input].type.shape);
    auto known = decompositions_.find(key);
    if (known == decompositions_.end()) known = decompositions_.emplace(std::move(key), decomposed(graph, call)).first;
    const Decomposition& decomposition = known->second;
    List<int> ids(call.inputs.begin(), call.inputs.end());
    for (Value value : decomposition.values) {
      for (int& input : value.inputs) input = ids[input];
      ids.push_back(add(graph, std::move(value)));
    }
    return ids[decomposition.result];
  }

  Decomposition decomposed(Graph& graph, const Value& value) {
    const prim::Call& call = *value.as<prim::Call>();
    const detail::Scoped precision(detail::current_origin.rounds, call.rounds);
    // The inputs come first, so a node's place in the walk is its number.
    Tensors roots;
    for (const int input : value.inputs) roots.push_back(detail::make_node(prim::Input{}, graph[input].type));
    const Node& result = node_of(roots.emplace_back(call.decompose(roots)));
    if (result.type != value.type) {
      detail::fail(detail::name_of(value.op), "expected a decomposition of {} {}, got {} {}", value.type.dtype,
                   value.type.shape, result.type.dtype, result.type.shape);
    }
    Decomposition decomposition;
    List<std::pair<std::size_t, BufferPtr>> data;
    const auto is_pending = [](const Node& node) { return !node.is_evaluated; };
    std::unique_lock lock(detail::graph_mutex());
    detail::walk(roots, is_pending, [&](const Tensor& tensor) {
      const Node& node = node_of(tensor);
      if (node.walk_position < std::ssize(value.inputs)) return;
      if (!is_pending(node)) data.emplace_back(decomposition.values.size(), node.result);
      Value& inner = decomposition.values.emplace_back(Value{is_pending(node) ? node.op : prim::Input{}, node.type});
      if (!is_pending(node)) return;
      for (const Tensor& input : node.inputs) inner.inputs.push_back(node_of(input).walk_position);
    });
    decomposition.result = result.walk_position;
    lock.unlock();

    for (const auto& [place, elements] : data) {
      decomposition.values[place].binding = graph.bound_buffers + static_cast<int>(graph.tables.size());
      graph.tables.push_back(as_table(*elements));
    }
    for (Value& inner : decomposition.values) {
      if (const detail::Scan* scan = detail::scan_of(inner.op)) {
        inner.binding = scans_.try_emplace(scan, first_own_scan + static_cast<int>(scans_.size())).first->second;
      } else if (auto* nested = std::get_if<prim::Call>(&inner.op);
                 nested != nullptr && nested->impl != Impl::composed) {
        nested->impl = call.impl == Impl::composed ? Impl::composed : Impl::automatic;
      }
    }
    return decomposition;
  }

  const Device& device_;
  std::unordered_map<Key, Decomposition, KeyHash> decompositions_;
  std::unordered_map<const detail::Scan*, int> scans_;  // Their bindings.
};

}  // namespace

Graph inline_calls(Graph graph, const Device& device) {
  Inliner inliner(device);
  return rewrite(std::move(graph),
                 [&](Graph& into, Value&& value, int) { return inliner.add(into, std::move(value)); });
}

}  // namespace weft::plan

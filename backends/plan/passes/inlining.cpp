#include <cstring>
#include <unordered_map>

#include "backends/plan/passes/passes.hpp"
#include "core/error.hpp"
#include "core/graph/custom_definition.hpp"
#include "core/graph/walk.hpp"

namespace weft::plan {

using detail::Node;
using detail::node_of;

namespace {

// A copy that is the plan's and no tensor's, and so stays out of the live bytes.
BufferPtr as_table(Buffer& source) {
  const auto words = std::make_shared<std::vector<Word>>(detail::divide_up(source.bytes(), sizeof(Word)));
  if (source.bytes() > 0) std::memcpy(words->data(), source.host(), static_cast<std::size_t>(source.bytes()));
  return std::make_shared<Buffer>(words->data(), source.bytes(), words);
}

class Inliner {
 public:
  Inliner(const Device& device, Graph& graph) : device_(device), graph_(graph) {}

  // Recurses only as deep as decompositions call other ops.
  int add(Value value) {
    if (value.is<prim::Leaf>()) return value.inputs[0];
    if (value.is<prim::Call>() && !is_native(value)) return add_decomposition(value);
    if (const auto* custom = detail::custom_of(value.op))
      value.inputs.resize(value.inputs.size() - custom->trace_count());
    return graph_.append(std::move(value));
  }

 private:
  bool is_native(const Value& value) const {
    const prim::Call& call = *value.as<prim::Call>();
    const std::size_t most_derivatives = call.definition->may_fuse_gradients() ? 1 : 0;
    if (call.impl == Impl::composed || call.wrt.size() > most_derivatives || value.numel() == 0) return false;
    if (std::ranges::any_of(value.inputs, [&](int input) { return graph_[input].numel() == 0; })) return false;
    // A user's op inside a decomposition is not among the evaluation's supplies, and stays composed.
    if (value.binding >= 0) {
      using enum Capabilities::UserKernels;
      const Capabilities::UserKernels use = device_.capabilities().user_kernels;
      if (use == preferred || (use == on_request && call.impl == Impl::fused)) return true;
    } else if (device_.has_native(native_request(graph_, value))) {
      return true;
    }
    if (call.impl == Impl::fused) {
      detail::fail(call.definition->name(), "expected a native kernel for Impl::fused, got none on the {} backend",
                   device_.capabilities().name);
    }
    return false;
  }

  int add_decomposition(const Value& value) {
    const prim::Call& call = *value.as<prim::Call>();
    Tensors placeholders;
    std::unordered_map<const Node*, int> ids;
    for (const int input : value.inputs) {
      placeholders.push_back(detail::make_node(prim::Input{}, graph_[input].type));
      ids[&node_of(placeholders.back())] = input;
    }
    const Tensor result = call.decompose(placeholders);
    if (const TensorType& type = detail::type_of(result); type != value.type) {
      detail::fail(detail::name_of(value.op), "expected a decomposition of {} {}, got {} {}", value.type.dtype,
                   value.type.shape, type.dtype, type.shape);
    }
    for (const Node* node : nodes_of(result)) {
      if (ids.contains(node)) continue;
      if (node->is_evaluated) {
        graph_.tables.push_back(as_table(*node->result));
        ids[node] =
            add({prim::Input{}, node->type, {}, graph_.bound_buffers + static_cast<int>(graph_.tables.size()) - 1});
        continue;
      }
      Value inner = {node->op, node->type};
      for (const Tensor& input : node->inputs) inner.inputs.push_back(ids.at(&node_of(input)));
      if (auto* nested = std::get_if<prim::Call>(&inner.op); nested != nullptr && nested->impl != Impl::composed) {
        nested->impl = call.impl == Impl::composed ? Impl::composed : Impl::automatic;
      }
      ids[node] = add(std::move(inner));
    }
    return ids.at(&node_of(result));
  }

  static std::vector<const Node*> nodes_of(const Tensor& result) {
    std::vector<const Node*> nodes;
    const std::lock_guard lock(detail::graph_mutex());
    detail::walk(
        {&result, 1}, [](const Node& node) { return !node.is_evaluated; },
        [&](const Tensor& tensor) { nodes.push_back(&node_of(tensor)); });
    return nodes;
  }

  const Device& device_;
  Graph& graph_;
};

}  // namespace

Graph inline_calls(Graph graph, const Device& device) {
  return rewrite(std::move(graph),
                 [&](Graph& into, Value value, int) { return Inliner(device, into).add(std::move(value)); });
}

}  // namespace weft::plan

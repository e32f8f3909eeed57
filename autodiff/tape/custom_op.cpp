// A user's op is a Call whose last input is the trace of `composed`. The trace is thus part of the graph and of
// the plan's key, with whatever it captured; where the user's kernel runs, the planner drops it as dead code.
#include <weft/autodiff.hpp>

#include "autodiff/tape/rules.hpp"
#include "core/graph/walk.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

class UserOp final : public Definition {
 public:
  explicit UserOp(std::shared_ptr<const OpDefinition> user) : user_(std::move(user)) {}

  std::string name() const override { return user_->name; }
  Tensor decompose(const Tensors& inputs) const override { return inputs.back(); }
  void add_options(Key& key) const override {
    key.add(has_host_kernel(), user_->name.size());
    for (const char letter : user_->name) key.add(letter);
  }

  bool has_host_kernel() const override { return static_cast<bool>(user_->kernel); }
  void run_host_kernel(const Tensors& inputs, std::span<std::byte> output) const override {
    user_->kernel(inputs, output);
  }

  bool has_backward() const override { return static_cast<bool>(user_->backward); }
  Tensors backward(const Tensors& inputs, const Tensor& cotangent) const override {
    const Tensors own(inputs.begin(), inputs.end() - 1);
    Tensors gradients = user_->backward(own, cotangent);
    if (gradients.size() != own.size()) {
      fail(name(), "expected backward to give {} gradients, got {}", own.size(), gradients.size());
    }
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!holds_value(gradients[i])) continue;
      if (gradients[i].shape() != own[i].shape()) {
        fail(name(), "expected gradient {} to have shape {}, got {}", i, own[i].shape(), gradients[i].shape());
      }
      gradients[i] = as_dtype(gradients[i], own[i].dtype());
    }
    gradients.emplace_back();
    return gradients;
  }

 private:
  std::shared_ptr<const OpDefinition> user_;
};

// The arguments were made from `start` up to `end`, so an older tracked node was reached some other way.
bool captures_tracked(const Tensor& trace, std::uint64_t start, std::uint64_t end) {
  bool captures = false;
  const std::lock_guard lock(graph_mutex());
  walk(
      {&trace, 1},
      [&](const Node& node) {
        return node.is_tracked && node.sequence >= end && !std::holds_alternative<prim::Leaf>(node.op);
      },
      [&](const Tensor& tensor) { captures |= tensor.is_tracked() && node_of(tensor).sequence < start; });
  return captures;
}

}  // namespace

CustomOp::CustomOp(OpDefinition definition) {
  if (definition.name.empty()) definition.name = "CustomOp";
  if (!definition.composed) fail(definition.name, "expected a composed form, got none");
  definition_ = std::make_shared<const OpDefinition>(std::move(definition));
}

Tensor CustomOp::operator()(const Tensors& inputs, Impl impl) const {
  if (!definition_) fail("CustomOp", "expected an op, got one that was moved from");
  const OpDefinition& user = *definition_;
  if (impl == Impl::fused && !user.kernel) fail(user.name, "expected a kernel for Impl::fused, got none");
  const std::uint64_t start = next_sequence();
  Tensors arguments = inputs;
  for (Tensor& argument : arguments) {
    if (node_of(user.name, argument).is_tracked) argument = tracked_alias(argument);
  }
  const std::uint64_t end = next_sequence();
  Tensor trace = user.composed(arguments);
  const TensorType type = type_of(user.name, trace);
  if (!user.kernel && !user.backward) return trace;
  if (captures_tracked(trace, start, end)) {
    fail(user.name, "expected composed to capture no tracked tensor beside a kernel or backward; pass it as an input");
  }
  if (impl == Impl::composed) return trace;
  arguments = inputs;
  arguments.push_back(std::move(trace));
  return call(std::make_shared<UserOp>(definition_), std::move(arguments), type, impl);
}

}  // namespace weft

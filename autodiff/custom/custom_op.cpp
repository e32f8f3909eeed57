// Calling a CustomOp: its checks, the choice of its form, and its trace or its signature.
#include "autodiff/custom/launch.hpp"
#include "core/graph/walk.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

constexpr std::size_t most_signatures = 64;

OpDefinition checked(OpDefinition user) {
  if (user.name.empty()) user.name = "CustomOp";
  const auto refuse_both = [&](const auto& a, const auto& b, const char* names) {
    if (a && b) fail(user.name, "expected one of {}, got both", names);
  };
  if (!user.composed && !user.composed_results) fail(user.name, "expected a composed form, got none");
  refuse_both(user.composed, user.composed_results, "composed and composed_results");
  refuse_both(user.backward, user.backward_kernel, "backward and backward_kernel");
  if (user.backward && user.composed_results)
    fail(user.name, "expected a backward_kernel for several results, got a backward");
  if ((user.saved || user.saves_outputs) && !user.backward_kernel)
    fail(user.name, "expected a backward_kernel to read what is saved, got none");
  for (const DType dtype : user.dtypes) check_option(user.name, dtype);
  return user;
}

std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> count = 0;
  return ++count;
}

TensorTypes types_of(const Tensors& tensors) {
  TensorTypes types;
  for (const Tensor& tensor : tensors) types.push_back(type_of(tensor));
  return types;
}

/// Whether `is_captured` holds for a node that the traces reach through those made from `end` on.
bool reaches(const Tensors& traces, std::uint64_t end, const auto& enter, const auto& is_captured) {
  bool does = false;
  const std::lock_guard lock(graph_mutex());
  walk(
      traces, [&](const Node& node) { return node.sequence >= end && enter(node); },
      [&](const Tensor& tensor) { does |= is_captured(node_of(tensor)); });
  return does;
}

Tensor unreadable_input(const Tensors&) {
  fail("captures_nothing", "expected composed only to build a graph from its inputs, got an evaluation of one");
}

/// Traces the op once, on stand-ins.
Signature traced_signature(const UserOp& op, const Tensors& inputs) {
  const std::uint64_t start = next_sequence();
  Tensors stand_ins;
  for (const Tensor& input : inputs) stand_ins.push_back(call(formula<unreadable_input>("input"), {}, type_of(input)));
  Tensors outputs = op.results_of(stand_ins);
  const int results = static_cast<int>(outputs.size());
  op.add_saved(stand_ins, outputs);
  if (reaches(
          outputs, start, [](const Node&) { return true; },
          [&](const Node& node) { return node.sequence < start || is_any_of<prim::Random>(node.op); })) {
    fail(op.name,
         "expected composed to capture nothing, got one that reads another tensor or draws random numbers; pass those "
         "as inputs");
  }
  return {types_of(inputs), types_of(outputs), results};
}

std::shared_ptr<const Signature> signature_for(const UserOp& op, const Tensors& inputs) {
  std::unique_lock lock(mutex_of(Lock::shapes));
  for (const auto& known : op.signatures) {
    if (std::ranges::equal(known->inputs, inputs, {}, {},
                           [](const Tensor& input) -> const TensorType& { return type_of(input); }))
      return known;
  }
  lock.unlock();
  auto signature = std::make_shared<const Signature>(traced_signature(op, inputs));
  lock.lock();
  if (op.signatures.size() == most_signatures) op.signatures.pop_back();
  return *op.signatures.insert(op.signatures.begin(), std::move(signature));
}

bool may_use_kernels(const UserOp& op, const Tensors& inputs, Impl impl) {
  if (impl == Impl::fused && !op.user.forward_kernel) fail(op.name, "expected a kernel for Impl::fused, got none");
  if (impl == Impl::composed || (!op.user.forward_kernel && !op.user.backward_kernel)) return false;
  const bool takes = op.takes(inputs);
  using enum Scrutiny::Skips;
  if (Scrutiny* scrutiny = Scrutiny::current; scrutiny != nullptr && scrutiny->skips != none) {
    const bool is_unstated = op.user.dtypes.empty();
    const bool gives_way =
        !takes || scrutiny->skips == all || (is_unstated && scrutiny->skips == also_those_that_state_none);
    scrutiny->has_skipped_kernel |= gives_way;
    scrutiny->has_run_unstated_kernel |= is_unstated && !gives_way;
    return !gives_way;
  }
  if (!takes && impl == Impl::fused) {
    fail(op.name, "expected inputs of one of the dtypes {} for Impl::fused, got {}",
         fmt::format("{}", fmt::join(op.user.dtypes, ", ")), fmt::format("{}", fmt::join(types_of(inputs), ", ")));
  }
  return takes;
}

Tensors traced_call(const std::shared_ptr<const UserOp>& op, const Tensors& inputs, Uses uses, Impl impl) {
  const std::uint64_t start = next_sequence();
  Tensors arguments = inputs;
  for (Tensor& argument : arguments) {
    if (argument.is_tracked()) argument = tracked_alias(argument);
  }
  const std::uint64_t end = next_sequence();
  Tensors traces = op->results_of(arguments);
  if (!op->user.forward_kernel && !op->user.backward && !op->user.backward_kernel) return traces;
  // The arguments were made from `start` up to `end`, so an older tracked node was reached some other way.
  if (reaches(
          traces, end, [](const Node& node) { return node.is_tracked && !is_any_of<prim::Leaf>(node.op); },
          [&](const Node& node) { return node.is_tracked && node.sequence < start; })) {
    fail(op->name, "expected composed to capture no tracked tensor beside a kernel or backward; pass it as an input");
  }
  if (!uses.kernels && !uses.backward) return traces;
  const int results = static_cast<int>(traces.size());
  op->add_saved(arguments, traces);
  const auto signature = std::make_shared<Signature>(Signature{types_of(inputs), types_of(traces), results});
  if (op->user.backward_kernel && end > start) {
    signature->composition =
        capture(arguments, traces, [&](const Node& node) { return node.sequence >= end && !node.inputs.empty(); });
  }
  return apply_user_op(op, signature, uses, inputs, traces, impl);
}

}  // namespace

DType detail::leading_dtype(const Tensors& inputs) {
  const auto real = std::ranges::find_if(inputs, is_floating, &Tensor::dtype);
  return real != inputs.end() ? real->dtype() : inputs.empty() ? DType::f32 : inputs[0].dtype();
}

UserOp::UserOp(OpDefinition definition)
    : user(checked(std::move(definition))), name(lasting(user.name)), serial(next_serial()) {}

bool UserOp::takes(const Tensors& inputs) const {
  if (user.dtypes.empty()) return true;
  const DType dtype = leading_dtype(inputs);
  return std::ranges::count(user.dtypes, dtype) > 0 &&
         std::ranges::all_of(inputs, [&](DType own) { return own == dtype || !is_floating(own); }, &Tensor::dtype);
}

Tensors UserOp::results_of(const Tensors& inputs) const {
  Tensors results = user.composed ? Tensors{user.composed(inputs)} : user.composed_results(inputs);
  if (results.empty()) fail(name, "expected composed_results to give a result, got none");
  for (const Tensor& result : results) node_of(name, result);
  return results;
}

void UserOp::add_saved(const Tensors& inputs, Tensors& outputs) const {
  if (!user.saved) return;
  for (const Tensor& value : user.saved(inputs)) node_of(name, outputs.emplace_back(value));
}

const UserOp& CustomOpAccess::op(const CustomOp& handle) {
  if (!handle.op_) fail("CustomOp", "expected an op, got one that was moved from");
  return *handle.op_;
}

CustomOp::CustomOp(OpDefinition definition) : op_(std::make_shared<const UserOp>(std::move(definition))) {}

Tensors CustomOp::results(const Tensors& inputs, Impl impl) const {
  const UserOp& op = CustomOpAccess::op(*this);
  const OpScope scope(op.name);
  check_option(op.name, impl);
  for (const Tensor& input : inputs) node_of(op.name, input);
  if (composes_every_call) impl = Impl::composed;
  const Uses uses = {may_use_kernels(op, inputs, impl), impl != Impl::composed && op.user.backward};
  // Impl::composed on the call would also compose the ops inside, which a trace leaves as they were written.
  if (!uses.kernels && !composes_every_call) impl = Impl::automatic;
  if (!op.user.captures_nothing) return traced_call(op_, inputs, uses, impl);
  return apply_user_op(op_, signature_for(op, inputs), uses, inputs, {}, impl);
}

Tensor CustomOp::operator()(const Tensors& inputs, Impl impl) const {
  Tensors all = results(inputs, impl);
  if (all.size() != 1) fail(op_->name, "expected one result, got {}; call results for them all", all.size());
  return std::move(all[0]);
}

}  // namespace weft

#include "autodiff/custom/launch.hpp"

#include <list>

#include "core/error.hpp"

namespace weft {
namespace detail {

struct KernelFrame {
  struct Slot {
    Role role;
    int index;
    void* data;
    const TensorType* type;
  };

  KernelFrame(const UserOp& op, Tensors own) : op(op), inputs(std::move(own)) {
    slots.reserve(2 * inputs.size() + 2);
    for (std::size_t i = 0; i < inputs.size(); ++i) add(Role::input, i, inputs[i]);
  }
  void add(Role role, std::size_t index, void* data, const TensorType& type) {
    slots.push_back({role, static_cast<int>(index), data, &type});
  }
  void add(Role role, std::size_t index, const Tensor& evaluated) {
    add(role, index, node_of(evaluated).result->host(), type_of(evaluated));
  }
  const Slot* find(Role role, int index) const {
    const auto found =
        std::ranges::find_if(slots, [&](const Slot& slot) { return slot.role == role && slot.index == index; });
    return found != slots.end() ? &*found : nullptr;
  }

  const UserOp& op;
  Tensors inputs;
  std::vector<Slot> slots;
};

namespace {

const char* role_name(Role role) {
  switch (role) {
    case Role::input: return "input";
    case Role::output: return "output";
    case Role::saved: return "saved value";
    case Role::cotangent: return "cotangent";
    case Role::gradient: break;
  }
  return "gradient";
}

std::pair<Role, std::size_t> role_of_output(const Signature& signature, std::size_t i) {
  const auto results = static_cast<std::size_t>(signature.results);
  return i < results ? std::pair(Role::output, i) : std::pair(Role::saved, i - results);
}

bool is_guarded() { return Scrutiny::current != nullptr && Scrutiny::current->guard != nullptr; }

void call_forward(const UserOp& op, const Signature& signature, const Tensors& inputs, KernelOutputs outputs) {
  KernelFrame frame(op, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto [role, index] = role_of_output(signature, i);
    frame.add(role, index, outputs[i].data(), signature.outputs[i]);
  }
  op.user.forward_kernel(ForwardArguments(frame));
}

void call_backward(const UserOp& op, const Signature& signature, const Tensors& reads, KernelOutputs gradients) {
  auto next = reads.begin() + std::ssize(signature.inputs);
  KernelFrame frame(op, Tensors(reads.begin(), next));
  for (int i = 0; i < signature.results; ++i) {
    if (is_floating(signature.outputs[i].dtype)) frame.add(Role::cotangent, i, *next++);
  }
  for (std::size_t i = 0; i + signature.results < signature.outputs.size(); ++i) frame.add(Role::saved, i, *next++);
  for (std::size_t i = 0; next != reads.end(); ++i) frame.add(Role::output, i, *next++);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].data() != nullptr) frame.add(Role::gradient, i, gradients[i].data(), signature.inputs[i]);
  }
  op.user.backward_kernel(BackwardArguments(frame));
}

}  // namespace

void run_forward_kernel(const UserOp& op, const Signature& signature, const Tensors& inputs, KernelOutputs outputs) {
  std::list<Buffer> unread;
  std::vector<std::span<std::byte>> writes(outputs.begin(), outputs.end());
  for (std::size_t i = 0; i < writes.size(); ++i) {
    if (writes[i].data() != nullptr) continue;
    Buffer& buffer = unread.emplace_back(bytes_of(signature.outputs[i]));
    writes[i] = {buffer.as<std::byte>(), static_cast<std::size_t>(buffer.bytes())};
  }
  if (!is_guarded()) return call_forward(op, signature, inputs, writes);
  KernelLaunch launch = {
      "forward", inputs, writes, {}, std::bind_front(call_forward, std::cref(op), std::cref(signature))};
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const auto [role, index] = role_of_output(signature, i);
    launch.outputs.push_back({fmt::format("{} {}", role_name(role), index), signature.outputs[i]});
  }
  Scrutiny::current->guard(launch);
}

void run_backward_kernel(const UserOp& op, const Signature& signature, const Tensors& reads, KernelOutputs gradients) {
  if (!is_guarded()) return call_backward(op, signature, reads, gradients);
  KernelLaunch launch = {
      "backward", reads, gradients, {}, std::bind_front(call_backward, std::cref(op), std::cref(signature))};
  for (std::size_t i = 0; i < gradients.size(); ++i)
    launch.outputs.push_back({fmt::format("gradient {}", i), signature.inputs[i]});
  Scrutiny::current->guard(launch);
}

}  // namespace detail

using namespace detail;

DType KernelArguments::dtype() const { return leading_dtype(frame_.inputs); }
const Tensors& KernelArguments::inputs() const { return frame_.inputs; }
bool KernelArguments::has(Role role, int index) const { return frame_.find(role, index) != nullptr; }

KernelArguments::Elements KernelArguments::elements(Role role, int index, DType dtype) const {
  const KernelFrame::Slot* slot = frame_.find(role, index);
  if (slot == nullptr) {
    const bool is_unsaved = role == Role::output && frame_.find(role, 0) == nullptr;
    fail(frame_.op.name, "expected the kernel to ask for what it has, got {} {}{}", role_name(role), index,
         role == Role::gradient ? ", which is not wanted; see wants"
         : is_unsaved           ? "; see saves_outputs"
                                : "");
  }
  if (slot->type->dtype != dtype) {
    throw WrongDType(fmt::format(
        "{}: expected {} {} of {}, as the kernel views it, got {}{}", frame_.op.name, role_name(role), index, dtype,
        slot->type->dtype, is_floating(dtype) && is_floating(slot->type->dtype) ? "; see OpDefinition::dtypes" : ""));
  }
  return {slot->data, slot->type->shape};
}

}  // namespace weft

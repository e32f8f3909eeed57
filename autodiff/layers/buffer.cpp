#include "autodiff/layers/buffer.hpp"

#include <utility>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// Each update that waits holds on to a forward pass. A layer that is shared within one step makes a few.
constexpr int most_waiting_updates = 32;

}  // namespace

struct nn::Buffer::Slot {
  explicit Slot(const Tensor& initial) : type(type_of("Buffer", initial)), settled(detach(initial)) {}

  const TensorType type;
  // Guarded by Lock::parameters.
  Tensor settled;
  Tensor updated;  ///< The last of the updates that wait to be evaluated, or nothing.
  int waiting_updates = 0;
};

nn::Buffer::Buffer(const Tensor& initial) : slot_(std::make_shared<Slot>(initial)) {}

nn::Buffer::operator Tensor() const {
  Tensor dropped;  // Destroyed after the lock is released, since that may run a user's deleter.
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  if (!holds_value(slot_->updated)) return slot_->settled;
  if (slot_->updated.is_evaluated()) {
    std::swap(slot_->settled, slot_->updated);
  } else if (!node_of(slot_->updated).has_failed) {
    return slot_->updated;
  }
  std::swap(dropped, slot_->updated);
  slot_->waiting_updates = 0;
  return slot_->settled;
}

Tensor nn::Buffer::value() const { return *this; }
Shape nn::Buffer::shape() const { return slot_->type.shape; }
DType nn::Buffer::dtype() const { return slot_->type.dtype; }

void nn::Buffer::assign(const Tensor& value) {
  const Shape& given = type_of("assign", value).shape;
  if (given != slot_->type.shape) fail("assign", "expected the buffer's shape {}, got {}", slot_->type.shape, given);
  Tensor leaf = make_node(prim::Leaf{true}, slot_->type, {as_dtype(value, dtype())}, false), dropped;
  // As a parameter's, a value stays lazy unless it would start a chain.
  if (value.is_evaluated() && value.dtype() == dtype()) {
    leaf = make_leaf(value, false);
  } else if (!this->value().is_evaluated()) {
    eval({leaf});
  }
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  std::swap(slot_->settled, leaf);
  std::swap(slot_->updated, dropped);
  slot_->waiting_updates = 0;
}

Tensor BufferAccess::update(const nn::Buffer& buffer, const Tensor& next) {
  nn::Buffer::Slot& slot = *buffer.slot_;
  Tensor leaf = make_node(prim::Leaf{true}, slot.type, {as_dtype(next, slot.type.dtype)}, false), previous;
  bool is_due = false;
  {
    const std::scoped_lock lock(mutex_of(Lock::parameters));
    previous = std::exchange(slot.updated, leaf);
    is_due = ++slot.waiting_updates > most_waiting_updates;
  }
  if (is_due) eval({leaf});
  return leaf;
}

Operand::Operand(const nn::Buffer& buffer) : tensor_(buffer) {}

}  // namespace weft

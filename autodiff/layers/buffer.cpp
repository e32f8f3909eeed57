#include "autodiff/layers/buffer.hpp"

#include <utility>

#include "autodiff/training/parameter.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// Each update that waits holds on to a forward pass. A layer that is shared within one step makes a few.
constexpr std::size_t most_waiting_updates = 32;

}  // namespace

struct nn::Buffer::Slot {
  explicit Slot(const Tensor& initial)
      : type(type_of("Buffer", initial)), settled(slot_leaf("Buffer", initial, false)) {}

  const TensorType type;
  // Guarded by Lock::parameters.
  Tensor settled;
  Tensors updates;  ///< Each is made from the one before, and was not evaluated when last looked at.
};

nn::Buffer::Buffer(const Tensor& initial) : slot_(std::make_shared<Slot>(initial)) {}

nn::Buffer::operator Tensor() const {
  Tensors known;  // Destroyed after the lock is released, since that may run a user's deleter.
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  known.swap(slot_->updates);
  for (Tensor& update : known) {
    if (update.is_evaluated()) {
      std::swap(slot_->settled, update);
      slot_->updates.clear();
    } else if (node_of(update).has_failed) {
      break;
    } else {
      slot_->updates.push_back(update);
    }
  }
  return slot_->updates.empty() ? slot_->settled : slot_->updates.back();
}

Tensor nn::Buffer::value() const { return *this; }
Shape nn::Buffer::shape() const { return slot_->type.shape; }
DType nn::Buffer::dtype() const { return slot_->type.dtype; }

void nn::Buffer::assign(const Tensor& value) {
  const Shape& given = type_of("assign", value).shape;
  if (given != slot_->type.shape) fail("assign", "expected the buffer's shape {}, got {}", slot_->type.shape, given);
  if (parameter_stand_ins != nullptr) return;
  Tensor leaf = slot_leaf("assign", as_dtype(value, dtype()), false);
  // As a parameter's, a value stays lazy unless it would start a chain.
  if (!this->value().is_evaluated()) eval({leaf});
  Tensors dropped;
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  std::swap(slot_->settled, leaf);
  dropped.swap(slot_->updates);
}

Tensor BufferAccess::update(const nn::Buffer& buffer, const Tensor& next) {
  if (parameter_stand_ins != nullptr) return buffer;
  Tensor leaf = slot_leaf("Buffer", next, false);
  std::unique_lock lock(mutex_of(Lock::parameters));
  buffer.slot_->updates.push_back(leaf);
  const bool is_due = buffer.slot_->updates.size() > most_waiting_updates;
  lock.unlock();
  if (is_due) eval({leaf});
  return leaf;
}

Operand::Operand(const nn::Buffer& buffer) : tensor_(buffer) {}

}  // namespace weft

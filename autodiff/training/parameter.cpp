#include "autodiff/training/parameter.hpp"

#include <utility>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

struct Parameter::Slot {
  explicit Slot(const Tensor& initial) : type(type_of(initial)), leaf(track(initial)) {}

  const TensorType type;
  Tensor leaf;  ///< Guarded by Lock::parameters.
};

Parameter::Parameter(const Tensor& initial) {
  const DType dtype = type_of("Parameter", initial).dtype;
  if (!is_floating(dtype)) fail("Parameter", "expected a floating tensor, got {}", dtype);
  slot_ = std::make_shared<Slot>(initial);
}

Parameter::operator Tensor() const {
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  return slot_->leaf;
}

Shape Parameter::shape() const { return slot_->type.shape; }
DType Parameter::dtype() const { return slot_->type.dtype; }
Tensor Parameter::value() const { return detach(*this); }

void Parameter::assign(const Tensor& value) {
  const Shape& given = type_of("assign", value).shape;
  if (given != slot_->type.shape) fail("assign", "expected the parameter's shape {}, got {}", slot_->type.shape, given);
  Tensor leaf = track(as_dtype(value, dtype()));
  // A value stays lazy, to be evaluated with its next use. One that has had no use must not start a chain.
  if (!Tensor(*this).is_evaluated() && !leaf.is_evaluated()) eval({leaf});
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  std::swap(slot_->leaf, leaf);
}

Operand::Operand(const Parameter& parameter) : tensor_(parameter) {}

NamedTensors detail::matched_state(const NamedTensors& current, const NamedTensors& given) {
  std::vector<std::string> faults;
  for (const auto& [name, expected] : current) {
    const auto found = given.find(name);
    if (found == given.end() || !holds_value(found->second)) {
      faults.push_back(fmt::format("missing '{}'", name));
    } else if (found->second.shape() != expected.shape()) {
      faults.push_back(fmt::format("'{}' of shape {} in place of {}", name, found->second.shape(), expected.shape()));
    }
  }
  for (const auto& [name, tensor] : given) {
    if (!current.contains(name)) faults.push_back(fmt::format("extra '{}'", name));
  }
  if (!faults.empty())
    fail("load_state", "expected the names and shapes of state(), got {}", fmt::to_string(fmt::join(faults, "; ")));

  NamedTensors matched;
  Tensors all;
  for (const auto& [name, tensor] : given) {
    all.push_back(detach(cast(tensor, current.at(name).dtype())));
    matched[name] = all.back();
  }
  eval(all);
  return matched;
}

}  // namespace weft

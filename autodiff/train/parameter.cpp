#include "autodiff/train/parameter.hpp"

#include <mutex>
#include <utility>

#include "core/error.hpp"
#include "core/node.hpp"

namespace weft {

using namespace detail;

struct Parameter::Slot {
  explicit Slot(const Tensor& initial) : type(type_of(initial)), leaf(track(initial)) {}

  const TensorType type;
  std::mutex mutex;
  Tensor leaf;
};

Parameter::Parameter(const Tensor& initial) {
  const DType dtype = type_of("Parameter", initial).dtype;
  if (!is_floating(dtype)) fail("Parameter", "expected a floating tensor, got ", dtype);
  slot_ = std::make_shared<Slot>(initial);
}

Parameter::operator Tensor() const {
  const std::scoped_lock lock(slot_->mutex);
  return slot_->leaf;
}

Shape Parameter::shape() const { return slot_->type.shape; }
DType Parameter::dtype() const { return slot_->type.dtype; }
Tensor Parameter::value() const { return detach(*this); }

void Parameter::assign(const Tensor& value) {
  const Shape& given = type_of("assign", value).shape;
  if (given != slot_->type.shape) fail("assign", "expected the parameter's shape ", slot_->type.shape, ", got ", given);
  Tensor leaf = track(cast(value, dtype()));
  const std::scoped_lock lock(slot_->mutex);
  std::swap(slot_->leaf, leaf);
}

Operand::Operand(const Parameter& parameter) : tensor_(parameter) {}

NamedTensors detail::matched_state(const NamedTensors& current, const NamedTensors& given) {
  std::string faults;
  const auto note = [&](const auto&... parts) { faults += join_text(faults.empty() ? "" : "; ", parts...); };
  for (const auto& [name, expected] : current) {
    const auto found = given.find(name);
    if (found == given.end() || !holds_value(found->second)) {
      note("missing '", name, "'");
    } else if (found->second.shape() != expected.shape()) {
      note("'", name, "' of shape ", found->second.shape(), " in place of ", expected.shape());
    }
  }
  for (const auto& [name, tensor] : given) {
    if (!current.contains(name)) note("extra '", name, "'");
  }
  if (!faults.empty()) fail("load_state", "expected the names and shapes of state(), got ", faults);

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

#include "autodiff/training/parameter.hpp"

#include <cmath>
#include <map>
#include <utility>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// Whether this is the zero that grad gives for an input that the tape does not reach.
bool is_absent(const Tensor& gradient) {
  const auto* number = std::get_if<prim::Scalar>(&node_of(gradient).op);
  return number != nullptr && number->is_constant && number->value == 0;
}

const Tensor* stand_in_of(const Parameter& parameter) {
  if (parameter_stand_ins == nullptr) return nullptr;
  const auto found = parameter_stand_ins->find(ParameterAccess::identity(parameter));
  return found != parameter_stand_ins->end() ? &found->second : nullptr;
}

}  // namespace

Tensor detail::slot_leaf(std::string_view op, const Tensor& value, bool is_tracked) {
  const Node& node = node_of(op, value);
  if (node.is_abstract)
    fail(op, "expected a value to keep, got one that vmap maps; return it from the function instead");
  return node.is_evaluated ? make_leaf(value, is_tracked) : make_node(prim::Leaf{true}, node.type, {value}, is_tracked);
}

Tensor detail::from_doubles(std::span<const double> values, const Shape& shape, DType dtype) {
  return visit_floating(dtype,
                        [&]<class T>(T) { return from_data(std::vector<T>(values.begin(), values.end()), shape); });
}

struct Parameter::Slot {
  explicit Slot(const Tensor& initial) : type(type_of(initial)), leaf(slot_leaf("Parameter", initial, true)) {}

  const TensorType type;
  // Guarded by Lock::parameters.
  Tensor leaf;
  Tensor frozen;  ///< The leaf off the tape, or nothing.
};

Parameter::Parameter(const Tensor& initial) {
  const DType dtype = type_of("Parameter", initial).dtype;
  if (!is_floating(dtype)) fail("Parameter", "expected a floating tensor, got {}", dtype);
  slot_ = std::make_shared<Slot>(initial);
}

Parameter::operator Tensor() const {
  if (const Tensor* stand_in = stand_in_of(*this)) return *stand_in;
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  return holds_value(slot_->frozen) ? slot_->frozen : slot_->leaf;
}

Tensor ParameterAccess::leaf(const Parameter& parameter) {
  if (const Tensor* stand_in = stand_in_of(parameter)) return *stand_in;
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  return parameter.slot_->leaf;
}

Tensors detail::leaves_of(const Parameters& parameters) {
  Tensors leaves(parameters.size());
  std::ranges::transform(parameters, leaves.begin(), ParameterAccess::leaf);
  return leaves;
}

Shape Parameter::shape() const { return slot_->type.shape; }
DType Parameter::dtype() const {
  const Tensor* stand_in = stand_in_of(*this);
  return stand_in != nullptr ? stand_in->dtype() : slot_->type.dtype;
}
Tensor Parameter::value() const { return detach(*this); }

void Parameter::assign(const Tensor& value) {
  if (stand_in_of(*this) != nullptr)
    fail("gradcheck", "expected the loss to leave its parameters alone, got an assign");
  const Shape& given = type_of("assign", value).shape;
  if (given != slot_->type.shape) fail("assign", "expected the parameter's shape {}, got {}", slot_->type.shape, given);
  Tensor leaf = slot_leaf("assign", as_dtype(value, slot_->type.dtype), true);
  // A value stays lazy, to be evaluated with its next use. One that has had no use must not start a chain.
  if (!ParameterAccess::leaf(*this).is_evaluated() && !leaf.is_evaluated()) eval({leaf});
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  if (holds_value(slot_->frozen)) slot_->frozen = detach(leaf);
  std::swap(slot_->leaf, leaf);
}

void Parameter::set_frozen(bool is_frozen) {
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  slot_->frozen = is_frozen ? detach(slot_->leaf) : Tensor();
}

bool Parameter::is_frozen() const { return !Tensor(*this).is_tracked(); }

void detail::check_distinct(std::string_view op, const Parameters& parameters) {
  if (parameters.empty()) fail(op, "expected at least one parameter, got none");
  std::map<const void*, std::size_t> positions;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto [first, is_new] = positions.emplace(ParameterAccess::identity(parameters[i]), i);
    if (!is_new) fail(op, "expected each parameter once, got the same at positions {} and {}", first->second, i);
  }
}

Tensors detail::gradients_of(std::string_view op, const Tensor& loss, const Parameters& parameters) {
  const Node& node = node_of(op, loss);
  if (numel(node.type.shape) != 1) fail(op, "expected a loss of one element, got shape {}", node.type.shape);
  Tensors gradients = grad(loss, parameters);
  if (!std::ranges::all_of(gradients, is_absent)) return gradients;
  if (std::ranges::all_of(parameters, &Parameter::is_frozen))
    fail(op, "expected a parameter to train, got only frozen ones");
  fail(op, "expected a loss computed from the parameters' current values, got one that {}",
       node.is_tracked ? "sends them no gradient; build it anew after each step" : "is not tracked");
}

std::int64_t detail::stored_count(const NamedTensors& state, const std::string& key) {
  constexpr double most = 0x1p53;
  const double count = state.at(key).item();
  if (!(count >= 0 && count <= most) || count != std::floor(count)) {
    fail("load_state", "expected '{}' to be a count, got {}", key, count);
  }
  return static_cast<std::int64_t>(count);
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

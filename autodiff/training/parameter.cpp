#include "autodiff/training/parameter.hpp"

#include <map>
#include <utility>

#include <weft/creation.hpp>

#include "autodiff/layers/cloning.hpp"
#include "autodiff/layers/seats.hpp"
#include "autodiff/tape/rules.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

const Tensor* stand_in_of(const Parameter& parameter) {
  if (parameter_stand_ins == nullptr) return nullptr;
  const auto found = parameter_stand_ins->find(ParameterAccess::identity(parameter));
  return found != parameter_stand_ins->end() ? &found->second : nullptr;
}

Tensor current_value(const Parameter& parameter) {
  if (const Tensor* stand_in = stand_in_of(parameter)) return *stand_in;
  const ParameterSlot& slot = ParameterAccess::slot(parameter);
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  return holds_value(slot.frozen) ? slot.frozen : slot.leaf;
}

std::uint64_t next_lineage_id() {
  static constinit std::atomic<std::uint64_t> count = 0;
  return ++count;
}

std::shared_ptr<ParameterSlot> twin_of(const Parameter& original) {
  auto twin = std::make_shared<ParameterSlot>(original.value());
  twin->is_left_out = ParameterAccess::slot(original).is_left_out;
  if (original.is_frozen()) twin->frozen = detach(twin->leaf);
  return twin;
}

}  // namespace

Tensor detail::slot_leaf(std::string_view op, const Tensor& value, bool is_tracked) {
  const Node& node = node_of(op, value);
  if (node.is_abstract)
    fail(op,
         "expected a value to keep, got one that vmap maps or that changes within a scan; return it from the function "
         "instead");
  if (node.reads_borrowed) eval({value});
  if (!node.is_evaluated) return make_node(prim::Leaf{true}, node.type, {value}, is_tracked);
  const BufferPtr elements = node.result->is_borrowed() || node.result->is_lent ? copy_of(*node.result) : node.result;
  elements->is_state = true;
  return make_input(node.type, elements, is_tracked);
}

Tensor detail::from_doubles(std::span<const double> values, const Shape& shape, DType dtype) {
  return visit_floating(dtype,
                        [&]<class T>(T) { return from_data(std::vector<T>(values.begin(), values.end()), shape); });
}

ParameterSlot::ParameterSlot(const Tensor& initial)
    : type(type_of(initial)), lineage(new Lineage{next_lineage_id()}), leaf(slot_leaf("Parameter", initial, true)) {
  node_of(leaf).lineage = lineage;
}

Parameter::Parameter(const Tensor& initial) {
  const DType dtype = type_of("Parameter", initial).dtype;
  if (!is_floating(dtype)) fail("Parameter", "expected a floating tensor, got {}", dtype);
  slot_ = std::make_shared<ParameterSlot>(initial);
}

Parameter::Parameter(const Parameter& other)
    : slot_(original_or_twin(other.slot_, [&] { return twin_of(other); })), seat_(other.seat_) {}

Parameter& Parameter::operator=(Parameter other) {
  assign_seat(seat_, other.seat_, other);
  slot_ = other.slot_;
  return *this;
}

Parameter::operator Tensor() const {
  if (caller_of_function != nullptr && !slot_->is_left_out && !is_frozen())
    check_is_listed(slot_.get(), "a parameter that would be neither trained nor saved");
  return current_value(*this);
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
Tensor Parameter::value() const { return detach(current_value(*this)); }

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
  const Node& old = node_of(slot_->leaf);
  old.is_superseded = true;
  node_of(leaf).lineage = slot_->lineage;
  node_of(leaf).step = old.was_differentiated ? ++slot_->lineage->steps : old.step;
  std::swap(slot_->leaf, leaf);
}

void Parameter::set_frozen(bool is_frozen) {
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  slot_->frozen = is_frozen ? detach(slot_->leaf) : Tensor();
}

bool Parameter::is_frozen() const { return !current_value(*this).is_tracked(); }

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
       node.is_tracked ? "sends them no gradient; build it anew from them" : "is not tracked");
}

Operand::Operand(const Parameter& parameter) : tensor_(parameter) {}

}  // namespace weft

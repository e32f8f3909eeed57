// Copying modules, registering their members, and listing those.
#include <ostream>

#include "autodiff/layers/cloning.hpp"
#include "autodiff/layers/parts.hpp"
#include "autodiff/layers/seats.hpp"
#include "core/error.hpp"

namespace weft::nn {

using namespace detail;

namespace {

std::size_t added_at(Registry& registry, Registry::Member member) {
  registry.add(std::move(member));
  return registry.members.size() - 1;
}

}  // namespace

Module::Module() : registry_(std::make_shared<Registry>()), object_(std::make_shared<ModuleObject>(registry_)) {}

Module::Module(const Module& other)
    : registry_(original_or_twin(other.registry_, [] { return std::make_shared<Registry>(); })),
      object_(copied_object(other.object_, registry_)),
      seat_(other.seat_) {}

Module::Module(Module&& other) noexcept
    // NOLINTNEXTLINE(performance-move-constructor-init): no Module is ever empty.
    : registry_(other.registry_), object_(std::move(other.object_)), seat_(std::move(other.seat_)) {
  if (!object_) return;
  object_->last_move = distance_moved(&other, this);
  ++object_->moves;
}

Module& Module::operator=(Module other) {
  const bool is_member = module_of(seat_) != nullptr;
  assign_seat(seat_, other.seat_, other.registry_);
  if (object_ && registry_ == other.registry_) return *this;
  if (!is_member && object_ && registry_->objects == 1) registry_->give_way_to(*other.registry_);
  registry_->lost_a_handle = true;
  registry_ = other.registry_;
  object_ = std::move(other.object_);
  if (object_) object_->last_move += distance_moved(&other, this);
  return *this;
}

std::size_t Module::add_member(const std::string& name, const Parameter& parameter) {
  return added_at(*registry_, {name, parameter});
}
std::size_t Module::add_member(const std::string& name, const Buffer& buffer) {
  return added_at(*registry_, {name, buffer});
}
std::size_t Module::add_member(const std::string& name, const Module& layer) {
  const std::size_t place = added_at(*registry_, {name, layer.registry_});
  if (!registry_->is_training) layer.registry_->set_training(false);
  return place;
}

void Module::give_seat(Seat& seat, std::size_t member) { seat = claim_seat(object_, member); }

void Module::offer_seat(Seat& seat, std::size_t member) {
  check_is_not_reused(seat, object_);
  if (!module_of(seat)) give_seat(seat, member);
}

void Module::part_from_copies() {
  if (!object_ || registry_->objects == 1) return;
  const auto own = std::make_shared<Registry>();
  own->is_training = registry_->is_training.load();
  own->dotted_name = registry_->dotted_name.load();
  for (const Registry::Member& member : registry_->members) own->add(member);
  if (const ModuleObjectPtr parent = module_of(seat_)) parent->registry->replace(seat_.claim->member, own);
  registry_->lost_a_handle = true;
  --registry_->objects;
  ++own->objects;
  object_->registry = registry_ = own;
  object_->is_copy = false;
}

NamedParameters Module::named_parameters() const {
  NamedParameters named;
  for (const NamedSlot& slot : registry_->distinct_slots()) {
    if (slot.parameter() != nullptr) named.emplace_back(slot.name, *slot.parameter());
  }
  return named;
}

Parameters Module::parameters() const {
  Parameters list;
  for (const auto& [name, parameter] : named_parameters()) list.push_back(parameter);
  return list;
}

std::string Module::summary() const {
  const std::vector<NamedSlot> slots = registry_->distinct_slots();
  std::size_t name_width = 4, type_width = 4;
  for (const NamedSlot& slot : slots) {
    name_width = std::max(name_width, slot.name.size());
    type_width = std::max(type_width, fmt::format("{}", TensorType{slot.value().shape(), slot.value().dtype()}).size());
  }
  const auto row = [&](std::string_view name, std::string_view type, const auto& count, const char* note) {
    return fmt::format("{:{}}  {:{}}  {:>10}{}\n", name, name_width, type, type_width, count, note);
  };
  std::string text = row("name", "type", "elements", "");
  std::int64_t trained = 0, frozen = 0, buffered = 0;
  for (const NamedSlot& slot : slots) {
    const Tensor value = slot.value();
    const bool is_buffer = slot.parameter() == nullptr, is_frozen = !is_buffer && slot.parameter()->is_frozen();
    (is_buffer ? buffered : is_frozen ? frozen : trained) += value.numel();
    text += row(slot.name, fmt::format("{}", TensorType{value.shape(), value.dtype()}), value.numel(),
                is_buffer   ? "  buffer"
                : is_frozen ? "  frozen"
                            : "");
  }
  return text + fmt::format("{} parameters, of which {} are frozen; {} elements in buffers\n", trained + frozen, frozen,
                            buffered);
}

std::ostream& operator<<(std::ostream& out, const Module& module) { return out << module.summary(); }

void Module::set_frozen(bool is_frozen) {
  for (Parameter& parameter : parameters()) parameter.set_frozen(is_frozen);
}

void Module::set_training(bool is_training) { registry_->set_training(is_training); }
bool Module::is_training() const {
  if (caller_of_function != nullptr && registry_->is_training && !caller_of_function->is_training)
    check_is_listed(registry_.get(), "a layer that set_training does not reach");
  return registry_->is_training;
}

}  // namespace weft::nn

weft::detail::LayerScope::LayerScope(const char* op, const nn::Module& layer) : outer_(current_origin.module), op_(op) {
  if (const char* name = ModuleAccess::registry(layer).dotted_name) current_origin.module = name;
}

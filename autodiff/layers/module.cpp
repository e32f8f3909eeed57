// Registering a module's members, and listing them.
#include <ostream>
#include <set>

#include "autodiff/layers/parts.hpp"
#include "autodiff/layers/registry.hpp"
#include "core/error.hpp"

namespace weft::nn {

using namespace detail;

std::vector<NamedSlot> Module::Registry::slots(const std::string& prefix) const {
  std::vector<NamedSlot> list;
  for (const auto& [name, content] : members) {
    if (const auto* parameter = std::get_if<Parameter>(&content)) {
      list.push_back({prefix + name, *parameter});
    } else if (const auto* buffer = std::get_if<Buffer>(&content)) {
      list.push_back({prefix + name, *buffer});
    } else {
      const auto& layer = std::get<std::shared_ptr<Registry>>(content);
      // Nothing but this list holds the layer any more, so training or saving it would miss the one in use.
      if (layer->was_replaced && layer.use_count() == 1) {
        fail("Module",
             "expected the layer that was added as '{}{}', got another assigned over it; use its load_state, or add "
             "the new layer to a new module",
             prefix, name);
      }
      std::ranges::move(layer->slots(prefix + name + "."), std::back_inserter(list));
    }
  }
  return list;
}

std::vector<NamedSlot> Module::Registry::distinct_slots() const {
  std::vector<NamedSlot> distinct;
  std::set<const void*> seen;
  for (NamedSlot& slot : slots()) {
    if (seen.insert(slot.identity()).second) distinct.push_back(std::move(slot));
  }
  return distinct;
}

bool Module::Registry::reaches(const Registry* other) const {
  return this == other || std::ranges::any_of(members, [&](const Member& member) {
           return member.layer() != nullptr && member.layer()->reaches(other);
         });
}

void Module::Registry::add(Member added) {
  if (added.name.empty()) fail("add", "expected a name, got an empty one");
  for (const Member& member : members) {
    // "a" beside "a.b" could give two parameters one key.
    if ((added.name + ".").starts_with(member.name + ".") || member.name.starts_with(added.name + ".")) {
      fail("add", "expected a new name, got '{}' after '{}'", added.name, member.name);
    }
  }
  if (added.layer() != nullptr && added.layer()->reaches(this)) {
    fail("add", "expected a layer that does not hold this module, got '{}'", added.name);
  }
  if (Registry* layer = added.layer()) {
    const char* own = dotted_name;
    layer->set_dotted_name(own != nullptr ? fmt::format("{}.{}", own, added.name) : added.name);
  }
  members.push_back(std::move(added));
}

void Module::Registry::set_dotted_name(const std::string& name) {
  dotted_name = lasting(name);
  for (const Member& member : members) {
    if (member.layer() != nullptr) member.layer()->set_dotted_name(name + "." + member.name);
  }
}

void Module::Registry::set_training(bool flag) {
  is_training = flag;
  for (const Member& member : members) {
    if (member.layer() != nullptr) member.layer()->set_training(flag);
  }
}

Module::Module() : registry_(std::make_shared<Registry>()) {}

Module& Module::operator=(const Module& other) {
  if (this == &other || registry_ == other.registry_) return *this;
  registry_->was_replaced = true;
  registry_ = other.registry_;
  return *this;
}

void Module::add_member(const std::string& name, const Parameter& parameter) { registry_->add({name, parameter}); }
void Module::add_member(const std::string& name, const Buffer& buffer) { registry_->add({name, buffer}); }
void Module::add_member(const std::string& name, const Module& layer) { registry_->add({name, layer.registry_}); }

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
bool Module::is_training() const { return registry_->is_training; }

}  // namespace weft::nn

weft::detail::LayerScope::LayerScope(const char* op, const nn::Module& layer) : outer_(current_origin.module), op_(op) {
  if (const char* name = layer.registry_->dotted_name) current_origin.module = name;
}

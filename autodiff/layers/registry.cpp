#include "autodiff/layers/registry.hpp"

#include <set>

#include "autodiff/training/replacement.hpp"
#include "core/error.hpp"
#include "core/graph/node.hpp"

namespace weft::detail {
namespace {

/// Those of `slots` that are parameters, and are not among `others`.
Parameters parameters_lacking_in(const std::vector<NamedSlot>& others, const std::vector<NamedSlot>& slots) {
  Parameters lacking;
  for (const NamedSlot& slot : slots) {
    if (slot.parameter() != nullptr && std::ranges::count(others, slot.identity(), &NamedSlot::identity) == 0)
      lacking.push_back(*slot.parameter());
  }
  return lacking;
}

}  // namespace

const void* Registry::Member::identity() const {
  if (const auto* parameter = std::get_if<Parameter>(&content)) return ParameterAccess::identity(*parameter);
  return layer() != nullptr ? layer() : BufferAccess::identity(std::get<nn::Buffer>(content));
}

std::vector<NamedSlot> Registry::slots(const std::string& prefix) const {
  std::vector<NamedSlot> list;
  for (const Member& member : members) {
    if (member.layer() != nullptr) {
      if (member.layer()->lost_a_handle && std::get<2>(member.content).use_count() == 1) {
        fail("Module",
             "expected the layer that was added as '{}{}', got one that only this list still holds; do not erase a "
             "member, and assign or append only to the member itself",
             prefix, member.name);
      }
      std::ranges::move(member.layer()->slots(prefix + member.name + "."), std::back_inserter(list));
    } else if (const auto* buffer = std::get_if<nn::Buffer>(&member.content)) {
      list.push_back({prefix + member.name, *buffer});
    } else if (const auto& parameter = std::get<Parameter>(member.content);
               !ParameterAccess::slot(parameter).is_left_out) {
      list.push_back({prefix + member.name, parameter});
    }
  }
  return list;
}

std::vector<NamedSlot> Registry::distinct_slots() const {
  std::vector<NamedSlot> distinct;
  std::set<const void*> seen;
  for (NamedSlot& slot : slots()) {
    if (seen.insert(slot.identity()).second) distinct.push_back(std::move(slot));
  }
  return distinct;
}

bool Registry::holds(const void* identity) const {
  return this == identity || std::ranges::any_of(members, [&](const Member& member) {
           return member.layer() != nullptr ? member.layer()->holds(identity) : member.identity() == identity;
         });
}

bool Registry::is_near(const void* identity) const {
  if (holds(identity)) return true;
  std::unique_lock lock(mutex_of(Lock::parameters));
  const auto around = parents;
  lock.unlock();
  return std::ranges::any_of(around, [&](const std::weak_ptr<const Registry>& known) {
    const std::shared_ptr<const Registry> parent = known.lock();
    return parent && parent->is_near(identity);
  });
}

void Registry::adopt(const Member& member) {
  Registry* layer = member.layer();
  if (layer == nullptr) return;
  if (layer->holds(this)) fail("add", "expected a layer that does not hold this module, got '{}'", member.name);
  const char* own = dotted_name;
  layer->set_dotted_name(own != nullptr ? fmt::format("{}.{}", own, member.name) : member.name);
  const std::lock_guard lock(mutex_of(Lock::parameters));
  std::erase_if(layer->parents, std::mem_fn(&std::weak_ptr<const Registry>::expired));
  layer->parents.push_back(weak_from_this());
}

void Registry::add(Member added) {
  if (added.name.empty()) fail("add", "expected a name, got an empty one");
  for (const Member& member : members) {
    // "a" beside "a.b" could give two parameters one key.
    if ((added.name + ".").starts_with(member.name + ".") || member.name.starts_with(added.name + ".")) {
      fail("add", "expected a new name, got '{}' after '{}'", added.name, member.name);
    }
  }
  adopt(added);
  members.push_back(std::move(added));
}

void Registry::check_has_no_copies(std::size_t member) const {
  if (objects <= 1) return;
  fail("Module",
       "expected to replace '{}' in a module that has no copies, got one that has; they would keep the old member. "
       "Replace it before you copy the module or pass it to another, or change its values with assign or load_state",
       members[member].name);
}

bool Registry::replace(std::size_t member, const Content& content) {
  Member next = {members[member].name, content};
  if (next.identity() == members[member].identity()) return false;
  check_has_no_copies(member);
  adopt(next);
  if (next.layer() != nullptr && !is_training) next.layer()->set_training(false);
  const std::vector<NamedSlot> before = slots();
  std::swap(members[member], next);
  const Parameters successors = parameters_lacking_in(before, slots());
  if (successors.empty()) return true;
  // What had no parameters, such as a bias that was left out, is known by those beside it.
  Registry outgoing;
  outgoing.members.push_back(std::move(next));
  const Parameters own = parameters_lacking_in({}, outgoing.slots());
  record_replacement(own.empty() ? parameters_lacking_in({}, before) : own, successors);
  return true;
}

void Registry::give_way_to(const Registry& next) const {
  const std::vector<NamedSlot> own = slots(), others = next.slots();
  const Parameters successors = parameters_lacking_in(own, others);
  if (!successors.empty()) record_replacement(parameters_lacking_in(others, own), successors);
}

void Registry::set_dotted_name(const std::string& name) {
  dotted_name = lasting(name);
  for (const Member& member : members) {
    if (member.layer() != nullptr) member.layer()->set_dotted_name(name + "." + member.name);
  }
}

void Registry::set_training(bool flag) {
  is_training = flag;
  for (const Member& member : members) {
    if (member.layer() != nullptr) member.layer()->set_training(flag);
  }
}

void check_is_listed(const void* identity, std::string_view what) {
  if (caller_of_function->is_near(identity)) return;
  fail("Sequential",
       "expected a function to use only what the model lists, got {}; write that step as a struct that derives from "
       "nn::Module and adds it, or after nn::clone, capture it by value",
       what);
}

}  // namespace weft::detail

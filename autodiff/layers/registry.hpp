// A module's members.
#pragma once

#include <atomic>
#include <string>
#include <variant>
#include <vector>

#include "autodiff/layers/buffer.hpp"
#include "autodiff/training/parameter.hpp"

namespace weft::detail {

/// A parameter or a buffer, under its dotted name.
struct NamedSlot {  // NOLINT(bugprone-exception-escape): only assigning to a member can throw, and this is a copy.
  std::string name;
  std::variant<Parameter, nn::Buffer> slot;

  const Parameter* parameter() const { return std::get_if<Parameter>(&slot); }
  const void* identity() const {
    return parameter() != nullptr ? ParameterAccess::identity(*parameter())
                                  : BufferAccess::identity(std::get<nn::Buffer>(slot));
  }
  Tensor value() const {
    return std::visit([](const auto& either) { return either.value(); }, slot);
  }
  void assign(const Tensor& value) {
    std::visit([&](auto& either) { either.assign(value); }, slot);
  }
};

// Layers are kept by reference, so a layer that grows after it was added is still listed whole.
struct Registry : std::enable_shared_from_this<Registry> {
  using Content = std::variant<Parameter, nn::Buffer, std::shared_ptr<Registry>>;
  struct Member {  // NOLINT(bugprone-exception-escape): as for NamedSlot.
    std::string name;
    Content content;

    Registry* layer() const { return content.index() == 2 ? std::get<2>(content).get() : nullptr; }
    const void* identity() const;
  };

  /// Its own and its layers', under every name that they have.
  std::vector<NamedSlot> slots(const std::string& prefix = "") const;
  /// Each under its first name.
  std::vector<NamedSlot> distinct_slots() const;
  /// Whether that is the identity of itself, or of anything below it.
  bool holds(const void* identity) const;
  /// Or of anything below a module that it was added to.
  bool is_near(const void* identity) const;

  void add(Member added);
  /// They would go on computing with the old member.
  void check_has_no_copies(std::size_t member) const;
  /// False if it is that already.
  bool replace(std::size_t member, const Content& content);
  /// Its last module is being assigned another, so optimisers of its parameters are out of date.
  void give_way_to(const Registry& next) const;
  void swap_contents(std::size_t a, std::size_t b) { std::swap(members[a].content, members[b].content); }
  void set_training(bool flag);
  /// Names it and the layers below it.
  void set_dotted_name(const std::string& name);

  std::vector<Member> members;
  std::vector<std::weak_ptr<const Registry>> parents;  ///< Guarded by Lock::parameters.
  std::atomic<int> objects = 0;                        ///< The Module objects that share it.
  std::atomic<bool> is_training = true;
  std::atomic<bool> lost_a_handle = false;  ///< A Module that shared it has taken another.
  /// In the module that it was last added to, and those around that. For the origin of its ops.
  std::atomic<const char*> dotted_name = nullptr;

 private:
  void adopt(const Member& member);
};

struct ModuleAccess {
  static Registry& registry(const nn::Module& module) { return *module.registry_; }
};

/// While a Sequential calls a step that is no module, its registry. Such a step could hide a layer from it.
inline constinit thread_local const Registry* caller_of_function = nullptr;
/// Throws unless that Sequential, or a module around it, lists the parameter or layer.
void check_is_listed(const void* identity, std::string_view what);

}  // namespace weft::detail

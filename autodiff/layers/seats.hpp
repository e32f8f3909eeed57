// Which handles are a module's members, so that `net.head = other` changes what the module lists.
//
// The handle that `add` returns claims the member's place, and each copy of it makes a later claim. The oldest living
// claim is the member's. So a local copy is not the member, while one in a vector is once its original has gone.
#pragma once

#include "autodiff/layers/registry.hpp"

namespace weft::detail {

/// A handle shares it with those that it is moved to.
struct Claim {
  const std::weak_ptr<ModuleObject> module;
  // Guarded by Lock::parameters.
  std::size_t member;
  const Seat* moved_from = nullptr;
  int module_moves = 0;                 ///< The module's count of moves when this last moved with it.
  std::weak_ptr<Claim> displaced = {};  ///< The claim of the handle that this one was last moved into.
};

/// One Module object. Its copies have the same registry, and objects of their own.
struct ModuleObject {
  struct Place {
    std::vector<std::weak_ptr<Claim>> claims;  ///< Oldest first.
    /// C++ copies a module's members right after its base, so the next copy of the original's member is this one.
    bool awaits_copy = false;
    bool was_replaced_beside_copies = false;
  };

  explicit ModuleObject(std::shared_ptr<Registry> shared) : registry(std::move(shared)) { ++registry->objects; }
  ModuleObject(const ModuleObject&) = delete;
  ModuleObject& operator=(const ModuleObject&) = delete;
  ~ModuleObject() { --registry->objects; }

  std::shared_ptr<Registry> registry;
  bool is_copy = false;
  /// How far in memory the module last moved. A member that next moves as far is moving with it.
  std::atomic<std::uintptr_t> last_move = 0;
  std::atomic<int> moves = 0;
  // Guarded by Lock::parameters.
  std::vector<Place> places;  ///< For each of the registry's members, as far as this object has seated any.
  std::weak_ptr<ModuleObject> newest_copy;
};
using ModuleObjectPtr = std::shared_ptr<ModuleObject>;

inline std::uintptr_t distance_moved(const void* from, const void* to) {
  return reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
}

/// For a module that is being copied from `source`, which may be null.
ModuleObjectPtr copied_object(const ModuleObjectPtr& source, std::shared_ptr<Registry> registry);

/// Behind those that there are.
Seat claim_seat(const ModuleObjectPtr& object, std::size_t member);
/// Null unless the handle is a member.
ModuleObjectPtr module_of(const Seat& seat);
/// For a variable that is passed to `add`: throws if that shows an assignment to it not to have meant a replacement.
void check_is_not_reused(const Seat& seat, const ModuleObjectPtr& object);

/// For operator=: the handle that has `own` is about to stand for `content`, which came with `incoming`.
void assign_seat(Seat& own, Seat& incoming, const Registry::Content& content);

}  // namespace weft::detail

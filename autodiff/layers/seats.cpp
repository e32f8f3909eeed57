#include "autodiff/layers/seats.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/locks.hpp"

namespace weft::detail {
namespace {

// The caller holds the lock, for these four.
auto& living_claims(ModuleObject& object, std::size_t member) {
  if (object.places.size() <= member) object.places.resize(member + 1);
  std::erase_if(object.places[member].claims, std::mem_fn(&std::weak_ptr<Claim>::expired));
  return object.places[member].claims;
}

/// Its position among the claims to its place. -1 if the member has been replaced since.
std::ptrdiff_t seniority(ModuleObject& object, const Seat& seat) {
  const auto& claims = living_claims(object, seat.claim->member);
  const auto found = std::ranges::find(claims, seat.claim, &std::weak_ptr<Claim>::lock);
  return found == claims.end() ? -1 : found - claims.begin();
}

std::shared_ptr<Claim> next_claim(const ModuleObjectPtr& object, std::size_t member) {
  auto claim = std::make_shared<Claim>(Claim{object, member});
  living_claims(*object, member).emplace_back(claim);
  return claim;
}

bool arrives_with_module(const ModuleObject& object, const Seat& seat) {
  Claim& claim = *seat.claim;
  return object.last_move == distance_moved(claim.moved_from, &seat) &&
         std::exchange(claim.module_moves, object.moves) != object.moves;
}

ModuleObjectPtr claimed_module(const Seat& seat) { return seat.claim ? seat.claim->module.lock() : nullptr; }

// Members that are moved among each other, as in a vector, keep their names. Only two that are swapped trade them.
void move_seat(ModuleObject& object, Seat& own, Seat& incoming) {
  const std::lock_guard lock(mutex_of(Lock::parameters));
  if (own.claim->displaced.lock() == incoming.claim) {
    const std::size_t a = own.claim->member, b = incoming.claim->member;
    object.registry->swap_contents(a, b);
    std::swap(object.places[a], object.places[b]);
    for (const std::size_t member : {a, b}) {
      for (const std::weak_ptr<Claim>& known : object.places[member].claims) {
        if (const auto claim = known.lock()) claim->member = member;
      }
    }
    own.claim->displaced.reset();
  } else {
    incoming.claim->displaced = own.claim;
  }
  own = std::move(incoming);
}

/// In `a = std::move(b)` of whole modules, the members of `b` must not go on sharing the claims of those of `a`.
void void_source_of_moved_module(Seat& seat) {
  const ModuleObjectPtr object = module_of(seat);
  const std::lock_guard lock(mutex_of(Lock::parameters));
  if (!object || !arrives_with_module(*object, seat)) return;
  seat.claim = std::make_shared<Claim>(*seat.claim);
  object->places[seat.claim->member].claims.front() = seat.claim;
}

}  // namespace

Seat::Seat(const Seat& other) {
  const ModuleObjectPtr source = claimed_module(other);
  if (!source) return;
  ModuleObjectPtr copy;
  const std::lock_guard lock(mutex_of(Lock::parameters));
  const std::ptrdiff_t position = seniority(*source, other);
  if (position < 0) return;
  copy = source->newest_copy.lock();
  const std::size_t member = other.claim->member;
  const bool is_for_copy =
      copy && position == 0 && member < copy->places.size() && std::exchange(copy->places[member].awaits_copy, false);
  claim = next_claim(is_for_copy ? copy : source, member);
}

// The source keeps its claim unless the whole module moves, since std::swap and std::exchange assign to it next.
// NOLINTNEXTLINE(performance-move-constructor-init)
Seat::Seat(Seat&& other) noexcept : claim(other.claim) {
  const ModuleObjectPtr object = claimed_module(other);
  if (!object) return;
  const std::lock_guard lock(mutex_of(Lock::parameters));
  claim->moved_from = &other;
  if (arrives_with_module(*object, *this)) other.claim.reset();
}

ModuleObjectPtr copied_object(const ModuleObjectPtr& source, std::shared_ptr<Registry> registry) {
  auto copy = std::make_shared<ModuleObject>(std::move(registry));
  copy->is_copy = true;
  if (!source) return copy;
  const std::lock_guard lock(mutex_of(Lock::parameters));
  copy->places.assign(source->places.size(), {.claims = {}, .awaits_copy = true});
  source->newest_copy = copy;
  return copy;
}

Seat claim_seat(const ModuleObjectPtr& object, std::size_t member) {
  Seat seat;
  const std::lock_guard lock(mutex_of(Lock::parameters));
  if (object) seat.claim = next_claim(object, member);
  return seat;
}

ModuleObjectPtr module_of(const Seat& seat) {
  const ModuleObjectPtr object = claimed_module(seat);
  if (!object) return nullptr;
  const std::lock_guard lock(mutex_of(Lock::parameters));
  return seniority(*object, seat) == 0 ? object : nullptr;
}

void check_is_not_reused(const Seat& seat, const ModuleObjectPtr& object) {
  if (!object || module_of(seat) != object || !object->places[seat.claim->member].was_replaced_beside_copies) return;
  fail("add", "expected a variable for each member, got the one that was added as '{}' and then assigned to",
       object->registry->members[seat.claim->member].name);
}

void assign_seat(Seat& own, Seat& incoming, const Registry::Content& content) {
  const ModuleObjectPtr object = module_of(own);
  if (!object) {
    own = std::move(incoming);
    void_source_of_moved_module(own);
    return;
  }
  const std::size_t member = own.claim->member;
  if (module_of(incoming) == object) {
    object->registry->check_has_no_copies(member);
    move_seat(*object, own, incoming);
    return;
  }
  if (!object->registry->replace(member, content)) return;
  const std::lock_guard lock(mutex_of(Lock::parameters));
  const bool has_copies = living_claims(*object, member).size() > 1;
  object->places[member] = {.claims = {}, .was_replaced_beside_copies = has_copies};
  own.claim = next_claim(object, member);
}

}  // namespace weft::detail

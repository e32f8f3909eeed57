#include "autodiff/layers/cloning.hpp"

#include "autodiff/layers/registry.hpp"
#include "core/error.hpp"
#include "core/scoped.hpp"

namespace weft::detail {
namespace {

std::shared_ptr<Registry> filled_twin(const Registry& original) {
  auto twin = std::static_pointer_cast<Registry>(twins->at(&original));
  if (!twin->members.empty()) return twin;  // A layer that is used twice.
  twin->is_training = original.is_training.load();
  for (const Registry::Member& member : original.members) {
    if (!twins->contains(member.identity())) {
      fail("clone", "expected a module that holds its members by value, got '{}', which copying it does not copy",
           member.name);
    }
    twin->add({member.name, member.layer() != nullptr ? filled_twin(*member.layer()) : member.content});
  }
  return twin;
}

}  // namespace

void copy_with_twins(const nn::Module& original, const std::function<void()>& copy) {
  Twins made;
  const Scoped cloning(twins, &made);
  copy();
  filled_twin(ModuleAccess::registry(original));
}

}  // namespace weft::detail

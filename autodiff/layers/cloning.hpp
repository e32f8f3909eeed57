// nn::clone copies a module as C++ does, while each handle that is copied takes a twin of what it points to.
#pragma once

#include <map>
#include <memory>

namespace weft::detail {

/// By the original's address. A twin is its own twin, since a handle may be copied twice.
using Twins = std::map<const void*, std::shared_ptr<void>>;
inline constinit thread_local Twins* twins = nullptr;

/// What the copy of a handle points to.
template <class Shared, class MakeTwin>
std::shared_ptr<Shared> original_or_twin(const std::shared_ptr<Shared>& original, const MakeTwin& make_twin) {
  if (twins == nullptr) return original;
  if (!twins->contains(original.get())) {
    const std::shared_ptr<Shared> twin = make_twin();
    (*twins)[original.get()] = (*twins)[twin.get()] = twin;
  }
  return std::static_pointer_cast<Shared>(twins->at(original.get()));
}

}  // namespace weft::detail

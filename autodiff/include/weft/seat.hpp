/// @file
/// How assigning to a module's member reaches the module. Nothing here is for users.
#pragma once

#include <memory>

namespace weft::detail {

struct ModuleObject;
struct Claim;

/// Marks the Parameter, Buffer or layer that is a member of one module object. See autodiff/layers/seats.hpp.
struct Seat {
  Seat() = default;
  Seat(const Seat& other);
  Seat(Seat&& other) noexcept;
  Seat& operator=(const Seat&) = delete;
  Seat& operator=(Seat&&) noexcept = default;

  std::shared_ptr<Claim> claim;
};

}  // namespace weft::detail

#pragma once

#include <type_traits>
#include <utility>

namespace weft::detail {

/// Gives a variable a value until the scope ends.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, const std::type_identity_t<T>& value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

}  // namespace weft::detail

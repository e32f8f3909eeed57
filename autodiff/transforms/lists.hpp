// Between functions of one result and functions of several.
#pragma once

#include <utility>

#include <weft/transforms.hpp>

#include "ops/checks.hpp"

namespace weft::detail {

inline ListFunction as_list(std::string_view op, Function f) {
  check_function(op, f);
  return [f = std::move(f)](const Tensors& inputs) { return Tensors{f(inputs)}; };
}

inline Function first_of(ListFunction f) {
  return [f = std::move(f)](const Tensors& inputs) { return f(inputs)[0]; };
}

}  // namespace weft::detail

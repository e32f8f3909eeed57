// What gradcheck and compare share: both run a user's function on inputs of their choosing.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <weft/tensor.hpp>

#include "core/error.hpp"
#include "core/graph/node.hpp"
#include "core/graph/random.hpp"
#include "ops/checks.hpp"

namespace weft::detail {

/// Numbers of either sign and a magnitude from 0.5 to 1.5, the same on every run. Unlike ones, they let no errors
/// cancel; unlike rand, they leave the user's generator alone.
inline std::vector<double> fixed_weights(std::int64_t count, std::uint64_t key) {
  std::vector<double> weights(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double centred = 2 * random_uniform<double>(key, i) - 1;
    weights[i] = centred + (centred < 0 ? -0.5 : 0.5);
  }
  return weights;
}

inline Tensor run_function(std::string_view op, const Function& f, const Tensors& inputs) {
  check_function(op, f);
  Tensor output = f(inputs);
  if (!holds_value(output)) fail(op, "expected the function to return a tensor, got one that holds nothing");
  return output;
}

}  // namespace weft::detail
